package protocol

import (
	"cmp"
	"errors"
	"time"
)

// FileType tells files, directories and links apart.
type FileType string

// The file types.
const (
	TypeFile      FileType = "file"
	TypeDirectory FileType = "directory"
	TypeSymlink   FileType = "symlink"
	// TypeOther is a device, a FIFO or a socket. Listings leave those out.
	TypeOther FileType = "other"
)

// A File is a file with its content.
type File struct {
	Path     string   `json:"path"`
	Content  string   `json:"content"`
	Size     int64    `json:"size"`
	Encoding Encoding `json:"encoding" enum:"utf-8,base64"`
}

// A Directory is a listing.
type Directory struct {
	Path  string      `json:"path"`
	Files []FileEntry `json:"files"`
}

// A FileEntry is one row of a listing.
type FileEntry struct {
	Name       string    `json:"name"`
	Path       string    `json:"path"`
	Type       FileType  `json:"type" enum:"file,directory,symlink,other"`
	Size       int64     `json:"size"`
	ModifiedAt time.Time `json:"modifiedAt"`
	// Mode holds the permission bits.
	Mode int `json:"mode" doc:"The permission bits, such as 420 for 0644."`
	// Target is set if the path is a symbolic link.
	Target string `json:"target,omitempty" doc:"Where the path points, if it is a symbolic link."`
}

// A FileStat describes what a path leads to. Its Type is TypeSymlink only for a link that leads nowhere.
type FileStat struct {
	FileEntry
	// Owner and Group are names, or numbers where the space has no name.
	Owner string `json:"owner" doc:"A name, or a number where the space has no name."`
	Group string `json:"group"`
}

// A MadeDirectory is the answer to a request for a directory.
type MadeDirectory struct {
	Path string `json:"path"`
	// Created is false if it was there already.
	Created bool `json:"created" doc:"False if it was there already."`
}

// A Move gives a file, a link or a directory another path.
type Move struct {
	Source string `json:"source" minLength:"1"`
	// Target is the whole new path, and not a directory to move into.
	Target string `json:"target" minLength:"1" doc:"The whole new path, and not a directory to move into."`
	// Overwrite lets a file replace a file, and a directory an empty one.
	Overwrite bool `json:"overwrite,omitempty" doc:"Let a file replace a file, and a directory an empty one."`
}

// Validate checks the form of both paths.
func (m Move) Validate() error {
	check := func(field, given string) *Error {
		if given == "" {
			return Invalid(field, "is required, and must not be empty")
		}
		_, err := cleanPath(given)
		return err.within(field)
	}
	return cmp.Or(check("source", m.Source), check("target", m.Target)).orNil()
}

// ChangeType says what happened to a watched path.
type ChangeType string

// The types of change.
const (
	ChangeCreate ChangeType = "create"
	ChangeWrite  ChangeType = "write"
	ChangeRemove ChangeType = "remove"
	// ChangeRename is for the old path. A new one within the watch gets a ChangeCreate.
	ChangeRename ChangeType = "rename"
	// ChangeChmod is for the mode, the owner or the times.
	ChangeChmod ChangeType = "chmod"
)

// A FileChange is one event of a watch.
type FileChange struct {
	Type ChangeType `json:"type" enum:"create,write,remove,rename,chmod" doc:"rename is for the old path; a new one within the watch gets create."`
	// Path begins with the watched directory's, as in a listing.
	Path        string `json:"path"`
	IsDirectory bool   `json:"isDirectory"`
}

// FileReason says why a file call failed. It is "reason" in the Details of an Error or of a file operation's Event.
type FileReason string

// The reasons.
const (
	ReasonNotFound         FileReason = "not_found"
	ReasonIsDirectory      FileReason = "is_directory"
	ReasonNotDirectory     FileReason = "not_directory"
	ReasonExists           FileReason = "exists"
	ReasonNotEmpty         FileReason = "not_empty"
	ReasonPermissionDenied FileReason = "permission_denied"
	ReasonReadOnly         FileReason = "read_only"
	ReasonDiskFull         FileReason = "disk_full"
)

// ReasonOf returns the reason of the file call's Error that err is or wraps, or "".
func ReasonOf(err error) FileReason {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Code == CodePolicyDenied { // whose reason is a sentence
		return ""
	}
	reason, _ := refusal.Details["reason"].(string)
	return FileReason(reason)
}

package protocol

import (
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
	Type       FileType  `json:"type" enum:"file,directory,symlink"`
	Size       int64     `json:"size"`
	ModifiedAt time.Time `json:"modifiedAt"`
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

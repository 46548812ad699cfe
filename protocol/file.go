package protocol

import "time"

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

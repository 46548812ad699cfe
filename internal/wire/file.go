package wire

// More calls on files.
const (
	Describe Method = "describe" // File → Description
	Move     Method = "move"     // File, with its new path as Target
	// Watch takes a File, and ends when the host hangs up. It answers with an item that holds the directory's
	// resolved path as bytes, an item for each Change, and the Change that took the directory itself away.
	Watch Method = "watch"
)

// Limits on a space's watches together.
const (
	MaxWatches     = 16
	MaxWatchedDirs = 32768
)

// A Description is of what a path leads to, or of its last link if that leads nowhere.
type Description struct {
	// Info has a Target if the path itself is a link.
	Info FileInfo
	// Owner and Group are names, or numbers where the space has no name.
	Owner, Group string
}

// A Change is one event of a watch.
type Change struct {
	// Type is one of protocol's ChangeTypes.
	Type string
	// Path is relative to the watched directory.
	Path  []byte
	IsDir bool `json:",omitempty"`
}

// The types of Change.
const (
	Created     = "create"
	Written     = "write"
	Removed     = "remove"
	Renamed     = "rename"
	ModeChanged = "chmod"
)

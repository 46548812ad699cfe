package wire

// The calls by which a build copies what an Entry leaves out. They need a sandbox with sudo.
const (
	GetAttributes Method = "attributes"    // File with Attributes → those, filled in and with no Path
	SetAttributes Method = "setattributes" // File with Attributes, and perhaps an Owner in place of theirs
)

// Attributes are a file's owner and its whole mode.
type Attributes struct {
	// Path is bytes because JSON would change a name that is not UTF-8.
	Path []byte `json:",omitempty"`
	// IsLink means the symbolic link at Path, and not what it leads to. A link has no mode.
	IsLink   bool `json:",omitempty"`
	UID, GID uint32
	// Mode is as chmod takes it.
	Mode uint32
}

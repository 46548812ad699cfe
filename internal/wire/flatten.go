package wire

// FlattenArg is the first argument of a guest program that the host runs
// outside any sandbox, to write a snapshot. The second is a Flatten, as JSON.
const FlattenArg = "flatten"

// The exit codes of a flattening that ran out of room.
const (
	ExitOverLimit = 3
	ExitDiskFull  = 4
)

// ManifestSuffix follows a tree's name in that of the file that makes it a baseline.
// There is none if the upper directory's filesystem cannot tell which files have changed.
const ManifestSuffix = ".manifest"

// Flatten asks for plain trees that hold what overlays show. The program begins at the first byte of its
// input. It prints their size and closes its output once it has read all, and exits once they are durable.
type Flatten struct {
	// Dest is the directory that gets the trees, and their manifests.
	Dest  string
	Trees []Tree
	// Baseline, if set, is the Dest of an earlier job on the same upper directories.
	// Files that have not changed since are linked from there, and not copied.
	Baseline string
	// Epoch must equal the baseline's, or that is ignored.
	Epoch string
	// Marks is the prefix of the extended attributes that the overlays keep.
	Marks string
	// Limit bounds the bytes that are taken from all upper directories.
	Limit int64
	// Scratch is an empty directory on the destinations' filesystem.
	Scratch string
	// KeepOwners is set where files can have more than one owner.
	KeepOwners bool
}

// A Tree is one overlay to flatten.
type Tree struct {
	// Upper is the workload's, and may change meanwhile. It may be empty.
	Upper string
	// Lowers never change. The first is on top.
	Lowers []string
	// Partial is set if the overlay has further layers below, so that the tree must keep whiteouts and opaque
	// directories. Only then may Lowers hold opaque directories, and there is one at most.
	Partial bool
	// OnBase is set if the tree will lie on the last of Lowers, and so needs only what differs from that.
	OnBase bool
	// Name is that of the tree in the job's Dest.
	Name string
	// Shared is set if a baseline has this tree as a symbolic link. If nothing in
	// Upper has changed, Dest then gets the same link, and no tree is written.
	Shared bool
	// Only, if set, lists the directories to take.
	Only []string
	// Swap holds two ids that trade places in what is taken from Upper.
	Swap [2]uint32
	// Owners, if set, is a file with a list of FileOwners as JSON, to apply to the new tree.
	Owners string
}

// A FileOwner says who is to own a path of a tree. The path has no link but at its end.
type FileOwner struct {
	Path     []byte
	UID, GID int
}

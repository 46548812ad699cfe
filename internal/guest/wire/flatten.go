package wire

// FlattenArg is the first argument of a guest program that the host runs
// outside any sandbox, to write a snapshot. The second is a Flatten, as JSON.
const FlattenArg = "flatten"

// The exit codes of a flattening that ran out of room.
const (
	ExitOverLimit = 3
	ExitDiskFull  = 4
)

// Flatten asks for plain trees that hold what overlays show.
type Flatten struct {
	Trees []Tree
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
	// Lowers never change, and hold no whiteouts. The first is on top.
	Lowers []string
	Dest   string
	// Only, if set, lists the directories to take.
	Only []string
	// Swap holds two ids that trade places in what is taken from Upper.
	Swap [2]uint32
}

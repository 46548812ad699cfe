package wire

import "time"

// The arguments of a guest in a container, whose runtime has built the sandbox.
const (
	// ContainerArg makes it the container's first process. Its standard input
	// and output are the first connection, unless they are closed.
	ContainerArg = "container"
	// ConnectArg, for a process that the runtime adds to the container, makes
	// its standard input and output a new connection, which replaces the last.
	ConnectArg = "connect"
)

// The calls that only a guest in a container answers.
const (
	// Outlive makes the guest and its processes go on when the host hangs up.
	Outlive Method = "outlive"
	// Halt ends every process before it returns, and the guest once the host hangs up.
	Halt Method = "halt"
	// ApparentSize is answered with the bytes in all the files that the space has
	// written, at their full length. That includes the holes of sparse ones.
	ApparentSize Method = "apparent-size"
)

// The threads that a container's process limit must allow beside the workload's.
const (
	GuestThreads   = 32
	ConnectThreads = 8
)

// StartDirPrefix begins the name of a working directory that the guest deletes as it starts.
const StartDirPrefix = Tmp + "/.spaces-start-"

// Join is the first frame on each connection to a guest in a container. The
// guest answers it with a Result or a Failure, and then both ends start multiplexing.
type Join struct {
	// Container sets the guest up. A guest that is set up otherwise refuses.
	Container Container
	// Outlive stands for that call.
	Outlive bool
	// Machine, unless zero, stands for a Resize, and says that the runtime has mounted the files for that.
	Machine Machine
}

// Joined is the Result of a Join. A pod may still run the guest of an earlier release, which ignores the fields
// of a request that it does not know.
type Joined struct {
	// Users says that the guest acts as the User of a Command or a File.
	Users bool
}

// Container is what is fixed when a guest in a container starts.
type Container struct {
	// Root runs the workload as the container's root.
	Root bool
	// Sudo and Login are as in Boot.
	Sudo  bool
	Login Login
	// Modules asks for the ModuleLink.
	Modules bool
	// SharedEtc says that a mount shows the host's accounts or host names, which the guest must leave alone.
	SharedEtc bool
	// DiskLimit is in bytes.
	DiskLimit int64
	// Born tells the space's files from the image's, which are older. Zero stands for the first connection.
	Born time.Time
	// OwnKernel says that the sandbox has a kernel to itself, as under gVisor.
	OwnKernel bool
	// ProcessRlimit, unless zero, limits the workload's processes by
	// RLIMIT_NPROC. That needs OwnKernel, since Linux
	// counts a user's processes across all containers.
	ProcessRlimit int
	// ProcessWatch, unless zero, is a limit that no cgroup holds. The guest kills what passes it.
	ProcessWatch int
	// Volume says that the space's directories are a filesystem of their own.
	Volume bool
	// Key is a secret that a later connection must repeat, like all else here.
	Key string
}

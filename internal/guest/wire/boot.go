package wire

// The descriptors that a native guest starts with.
const (
	ControlFD = 3
	DiskFD    = 4 // a detached mount, when Root.DiskAt is set
	// FirstShareFD is the first that a Share can name.
	FirstShareFD = 6
)

// UID is the workload's user and group id, and User its name.
const (
	UID  = 1000
	User = "agent"
)

// Boot tells a native guest how to build its sandbox. It is the first frame on
// the control connection; the guest answers it with a Result or a Failure, and
// only then do both ends start multiplexing.
type Boot struct {
	Root     Root
	Hostname string
	// Sysctls maps paths under /proc/sys to values.
	Sysctls map[string]string
	// Seccomp is a BPF program, as an array of struct sock_filter.
	Seccomp []byte
	// GuestUID is the guest's own id. It is UID where only one id can be mapped.
	GuestUID int
	// AsRoot runs the workload as the sandbox's root, in place of UID.
	AsRoot bool `json:",omitempty"`
	// JoinCgroups are the host paths of the workload's cgroup v1 tasks files.
	JoinCgroups []string
	// CloneIntoCgroup is the sandbox's path of the workload's cgroup v2 directory.
	CloneIntoCgroup string
	Workload        Workload
}

// Root describes the sandbox's filesystem.
type Root struct {
	// Dir is the host directory that becomes /.
	Dir string
	// DiskAt is the host directory at which to attach DiskFD, for Mounts to bind from.
	DiskAt string
	// Overlays come before Mounts.
	Overlays []Overlay `json:",omitempty"`
	// Mounts are made in order.
	Mounts []Mount
	// Shares come after Mounts, in order.
	Shares []Share `json:",omitempty"`
	// SealLast is a path in the sandbox to make read-only after that.
	SealLast string `json:",omitempty"`
	// OwnFiles is the host directory that holds what the space wrote, where its
	// watched directories show more than that.
	OwnFiles string `json:",omitempty"`
}

// An Overlay is a mount of layers. All its paths are the host's.
type Overlay struct {
	At string
	// Lowers has the topmost first.
	Lowers []string
	// Upper and Work are empty for a read-only overlay.
	Upper, Work string
	Options     string
}

// A Share shows a host directory or file at a path that the workload may have tampered with.
type Share struct {
	// Source holds no link.
	Source, Target string
	// FD is a detached mount of Source, or 0 if the guest is to make one.
	FD   int
	Seal uint64
	// Nested is set if Target lies in another share, where nothing may be moved aside.
	Nested bool
}

// A Mount is one mount(2) call, or with Seal one mount_setattr(2) call.
type Mount struct {
	Source string `json:",omitempty"`
	// Target is a path in the sandbox.
	Target string
	Type   string  `json:",omitempty"`
	Flags  uintptr `json:",omitempty"`
	Data   string  `json:",omitempty"`
	// Seal holds MOUNT_ATTR flags to set on Target and all below it.
	Seal uint64 `json:",omitempty"`
}

// Workload is what a guest needs to know to run commands, on any backend.
type Workload struct {
	// Env is the image's environment.
	Env map[string]string
	// Rlimits, by resource, stand in for cgroups where there are none.
	Rlimits map[int]uint64 `json:",omitempty"`
	// WatchDisk is the disk limit in bytes, where the filesystem does not enforce it.
	WatchDisk int64 `json:",omitempty"`
}

// DiskReserve is how much of the data disk spaces leave free, in bytes.
const DiskReserve = 256 << 20

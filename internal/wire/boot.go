package wire

// UID is the workload's user and group id, and User its name.
const (
	UID  = 1000
	User = "agent"
)

// GuestProgram is where a native sandbox with sudo shows the guest's program, read-only.
// The command sudo is a link to it.
const GuestProgram = "/dev/.spaces-guest"

// A Login amends who the workload is. It needs a sandbox with sudo.
type Login struct {
	// User, unless empty, is the space's own user in place of agent, in the form of protocol.User.
	User string `json:",omitempty"`
	// Home, unless empty, is that user's home in place of the one that its account names.
	Home string `json:",omitempty"`
	// WorkspaceIsMount and HomeIsMount say that a directory of the host is at Workspace or Home. It keeps its owner.
	WorkspaceIsMount, HomeIsMount bool `json:",omitempty"`
}

// The arguments of the native backend's processes. A guest has none. Each reads its messages from ChannelFD.
const (
	// TemplateArg takes a Template, and then Clones.
	TemplateArg = "template"
	// MounterArg takes MountJobs.
	MounterArg = "mounter"
	// ParentArg takes a Parent.
	ParentArg = "parent"
)

// Template tells a template which mounts its sandboxes share. The guest's program is attached, and
// then each of Sources. The answer has the template's proc filesystem, and any seccomp listener.
type Template struct {
	Root Root
	// Sources are the paths in Root that the host has opened, since the template may be unable to walk to them.
	Sources []string
	// Allowance binds all in the template together. So does Processes, unless it is zero.
	Allowance Allowance
	Processes uint64 `json:",omitempty"`
	// User, unless zero, is the user to become once the mounts are made, with Group.
	User, Group int
	// Seccomp is the filter for all in the template, as an array of struct sock_filter.
	Seccomp []byte
	// UIDMap and GIDMap are those of each guest, in the template's ids.
	UIDMap, GIDMap string
}

// Clone has a template start a guest, or else a warm parent. That process's
// channel is attached, and the template replies there with a pidfd.
type Clone struct {
	Parent bool `json:",omitempty"`
	// MemoryOf, unless zero, is a thread's id in the template. The template then starts nothing, and replies with
	// that thread's memory, open for writing.
	MemoryOf int `json:",omitempty"`
}

// A MountJob is answered with a detached mount for each of Mounts.
type MountJob struct {
	Mounts []Detached
	// User, unless zero, is the id that a writable overlay acts as.
	User int
	// GiveToRoot lists directories that the root of the mounter's user namespace is to own.
	GiveToRoot []string `json:",omitempty"`
}

// Detached describes a mount that is attached nowhere, so that no ".." leads
// out of it. It has one of Source, Device and Overlay. All its paths are the host's.
type Detached struct {
	// Source is a path to bind, with all that is mounted below it.
	Source string `json:",omitempty"`
	// NoLinks refuses a link in Source, which would mean that it was swapped.
	NoLinks bool `json:",omitempty"`
	// Device holds an ext4 filesystem that is mounted already.
	Device  string   `json:",omitempty"`
	Overlay *Overlay `json:",omitempty"`
	// Seal holds MOUNT_ATTR flags.
	Seal uint64
}

// An Overlay is a mount of layers.
type Overlay struct {
	// Lowers has the topmost first.
	Lowers []string
	// Upper and Work are empty for a read-only overlay.
	Upper, Work string
	Options     string
}

// Boot tells a native guest how to build its sandbox. Attached are the
// connection for calls, then the files that the fields refer to by index.
type Boot struct {
	Root     Root
	Hostname string
	Machine  Machine
	// Seccomp is a filter to add to the template's.
	Seccomp []byte
	// GuestUID is the guest's own id. It is UID where only one id can be mapped.
	GuestUID int
	// Sudo leaves the guest the capabilities to act as any of the sandbox's ids. AsRoot implies it.
	Sudo bool `json:",omitempty"`
	// AsRoot runs the workload as the sandbox's root, in place of UID.
	AsRoot bool `json:",omitempty"`
	// JoinCgroups are the indexes of the workload's cgroup v1 tasks files.
	JoinCgroups []int `json:",omitempty"`
	// CloneIntoCgroup is the sandbox's path of the workload's cgroup v2 directory.
	CloneIntoCgroup string `json:",omitempty"`
	// Share is the sandbox's part of the template's Allowance.
	Share Allowance
	// Warm says that the host takes WarmRequests on the channel from now on.
	Warm     bool `json:",omitempty"`
	Workload Workload
}

// Root describes the mounts that a process adds to those that it inherited.
type Root struct {
	// Dir, unless empty, is a directory that becomes / after Mounts.
	Dir string `json:",omitempty"`
	// Mounts are made in order.
	Mounts []Mount
	// Shares come after Mounts, in order.
	Shares []HostMount `json:",omitempty"`
	// SealLast is a path in the sandbox to make read-only after that.
	SealLast string `json:",omitempty"`
	// OwnFiles, unless zero, is the index of a read-only mount of what the
	// space wrote, where its watched directories show more than that.
	OwnFiles int `json:",omitempty"`
}

// A HostMount shows a host directory or file, such as a volume, at a path that the workload may have tampered
// with.
type HostMount struct {
	Target string
	// File is the index of its detached mount.
	File int
	// Nested is set if Target lies in another HostMount, where nothing may be moved aside.
	Nested bool
}

// A Mount is one step on Target, which is a path below Root.Dir.
type Mount struct {
	Target string
	// File, unless zero, is the index of a detached mount to attach.
	File int `json:",omitempty"`
	// Overlay is one to mount.
	Overlay *Overlay `json:",omitempty"`
	// Source, Type, Flags and Data are the arguments of mount(2).
	Source string  `json:",omitempty"`
	Type   string  `json:",omitempty"`
	Flags  uintptr `json:",omitempty"`
	Data   string  `json:",omitempty"`
	// Optional skips the step if a workload has removed Target, or put something else in the way.
	Optional bool `json:",omitempty"`
	// Unmount detaches what is there.
	Unmount bool `json:",omitempty"`
	// Seal holds MOUNT_ATTR flags to set afterwards, on Target and all below it.
	Seal uint64 `json:",omitempty"`
}

// Workload is what a guest needs to know to run commands, on any backend.
type Workload struct {
	// Env is the image's environment.
	Env   map[string]string
	Login Login `json:",omitzero"`
	// WatchMemory, in bytes, and WatchProcesses are the limits that no cgroup enforces.
	WatchMemory    int64 `json:",omitempty"`
	WatchProcesses int   `json:",omitempty"`
	// Rlimits, by resource, bound how far a workload can pass those before the guest sees it.
	Rlimits map[int]uint64 `json:",omitempty"`
	// WatchDisk is the disk limit in bytes, where the filesystem does not enforce it.
	WatchDisk int64 `json:",omitempty"`
}

// DiskReserve is how much of the data disk spaces leave free, in bytes.
const DiskReserve = 256 << 20

package wire

import (
	"errors"
	"io/fs"
	"time"
)

// The directories that every space has, and may write to.
const (
	Workspace = "/workspace"
	Home      = "/home/agent"
	Tmp       = "/tmp"
)

// WritableDirs lists those three.
var WritableDirs = []string{Workspace, Home, Tmp}

// Method names a call. A pod can outlive an upgrade, so a call whose frames change gets a new name, which an
// older guest refuses with a clear error.
type Method string

// The calls that a guest answers.
const (
	Ping     Method = "ping"
	Busy     Method = "busy"    // → whether the workload has any process
	Exec     Method = "exec"    // Command, stdin → stdout, stderr, Exit
	Signal   Method = "signal"  // Interrupt
	FindHome Method = "home"    // Command with only User → that user's home directory
	Resolve  Method = "resolve" // File → the path as bytes
	Stat     Method = "stat"    // File → FileInfo
	List     Method = "entries" // File → data that holds an Entry for each
	Read     Method = "read"    // File → a FileInfo item, data
	Write    Method = "write"   // File, data → bytes written
	Unpack   Method = "unpack"  // File, data that holds entries → how many were stored
	Mkdir    Method = "mkdir"   // File → whether it was missing
	Symlink  Method = "symlink" // File
	Remove   Method = "remove"  // File
	Freeze   Method = "hold"    // → an item once the workload is stopped; the end of data lets it go on
)

// A Request opens a call.
type Request struct {
	Method    Method
	Process   *ProcessCall      `json:",omitempty"`
	Command   *Command          `json:",omitempty"`
	Interrupt *Interrupt        `json:",omitempty"`
	File      *File             `json:",omitempty"`
	Cell      *Cell             `json:",omitempty"`
	Target    *Target           `json:",omitempty"`
	Machine   *Machine          `json:",omitempty"`
	Trust     *Trust            `json:",omitempty"`
	Modules   map[string][]byte `json:",omitempty"`
}

// A Command is a program to run. It has either Script or Argv.
type Command struct {
	// ID lets an Interrupt name the command.
	ID       uint64
	Script   string            `json:",omitempty"`
	Argv     Arguments         `json:",omitempty"`
	Dir      string            `json:",omitempty"`
	Env      map[string]string `json:",omitempty"`
	HasStdin bool              `json:",omitempty"`
	Timeout  time.Duration     `json:",omitempty"`
	// User is empty for the space's own, and else has the form of protocol.User.
	User        string        `json:",omitempty"`
	Session     *ShellSession `json:",omitempty"`
	FromSession *FromSession  `json:",omitempty"`
}

// An Interrupt signals a command's process group. SIGKILL reaches all that
// the command started.
type Interrupt struct {
	ID     uint64
	Signal int
}

// Exit is how a command ended.
type Exit struct {
	// Code is 128+n after signal n, and 124 after a timeout.
	Code        int
	Duration    time.Duration
	TimedOut    bool `json:",omitempty"`
	OutOfMemory bool `json:",omitempty"`
	DiskFull    bool `json:",omitempty"`
	// Warm says that it was forked from a warm parent.
	Warm bool `json:",omitempty"`
	// NewSession says that a session's shell was started for it, and SessionEnded that the shell ended with it.
	NewSession, SessionEnded bool `json:",omitempty"`
}

// File holds the arguments of a file call.
type File struct {
	Path      string      `json:"-"`
	Recursive bool        `json:",omitempty"`
	Inline    bool        `json:",omitempty"`
	Overwrite bool        `json:",omitempty"`
	Force     bool        `json:",omitempty"`
	Mode      fs.FileMode `json:",omitempty"`
	ModTime   time.Time   `json:",omitzero"`
	Target    string      `json:"-"`
	// Prune names the directories that List gives without their content.
	Prune []string `json:",omitempty"`
	// ForOwnUser has Mkdir give the directory to the space's own user.
	ForOwnUser bool `json:",omitempty"`
	// Attributes and Owner are for the calls in attributes.go. Owner has the form of User.
	Attributes []Attributes `json:",omitempty"`
	Owner      string       `json:",omitempty"`
	// Sync makes what is written survive a power failure.
	Sync bool `json:",omitempty"`
	// User is as in Command.
	User string `json:",omitempty"`
}

// FileInfo describes a file, a directory or a symbolic link.
type FileInfo struct {
	// Path is relative to the listed directory in a listing, and otherwise
	// absolute with links resolved.
	Path    string `json:"-"`
	Mode    fs.FileMode
	Size    int64
	ModTime time.Time
	// Target is where a symbolic link points.
	Target string `json:"-"`
}

// Reason classifies an Error.
type Reason string

// The reasons why a call fails.
const (
	NotFound     Reason = "not-found"
	Exists       Reason = "exists"
	IsDirectory  Reason = "is-directory"
	NotDirectory Reason = "not-directory"
	NotEmpty     Reason = "not-empty"
	Denied       Reason = "denied"
	ReadOnly     Reason = "read-only"
	DiskFull     Reason = "disk-full"
	Exhausted    Reason = "exhausted" // at a limit on processes, memory, kernels or calls
	Invalid      Reason = "invalid"
)

// An Error is a call that the guest could not carry out. The guest is fine,
// and Message is fit for the caller.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

// HasReason reports whether err is a guest's refusal for that reason.
func HasReason(err error, reason Reason) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Reason == reason
}

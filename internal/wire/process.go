package wire

import "time"

// The calls on the table of processes. Each takes a ProcessCall, and gives a ProcessInfo unless it says otherwise.
const (
	StartProcess  Method = "process.start"
	ListProcesses Method = "process.list" // → ProcessInfo items, newest first
	GetProcess    Method = "process.get"
	DeleteProcess Method = "process.delete"
	ReadProcess   Method = "process.read"  // → data, and before each gap an item with its size
	WriteProcess  Method = "process.write" // → bytes taken within InputTimeout
	SignalProcess Method = "process.signal"
	ResizeProcess Method = "process.resize"
)

// The reasons why a call on a process fails.
const (
	NoProcess Reason = "no-process"
	Ended     Reason = "ended" // the process, or its input
)

// Bounds on the table of processes.
const (
	MaxProcesses = 64
	KeptOutput   = 1 << 20
	MaxLabel     = 1 << 10
	InputTimeout = 2 * time.Second
)

// A ProcessCall holds the arguments of a call on a process.
type ProcessCall struct {
	ID string
	// Start is what the guest is to remember of the request's Command.
	Start      ProcessTraits `json:",omitzero"`
	Cols, Rows uint16        `json:",omitempty"`
	From       int64         `json:",omitempty"`
	Follow     bool          `json:",omitempty"`
	Data       []byte        `json:",omitempty"`
	// Stderr reads that stream of a process with SeparateStderr.
	Stderr bool `json:",omitempty"`
	// Close ends the input, if all of Data was taken.
	Close  bool `json:",omitempty"`
	Signal int  `json:",omitempty"`
}

// ProcessTraits are fixed when a process starts.
type ProcessTraits struct {
	Label    string
	Terminal bool
	// RunsInput is set where a shell would take the input for commands.
	RunsInput bool
	// SeparateStderr keeps stderr apart from the output, with offsets of its own.
	SeparateStderr bool `json:",omitempty"`
}

// ProcessInfo describes a process.
type ProcessInfo struct {
	ID string
	ProcessTraits
	Started time.Time
	Pid     int
	// Printed counts the output, and PrintedStderr what is kept apart from that.
	Printed, PrintedStderr int64
	Warm                   bool `json:",omitempty"`
	// Exit is set once all the output is there.
	Exit *Exit `json:",omitempty"`
}

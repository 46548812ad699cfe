package wire

import (
	"encoding/json"
	"time"
)

// The calls on kernels.
const (
	// RunCell takes a Cell, and any later frame cancels it. It answers with an
	// empty item when the cell begins, then stdout, stderr, items that together
	// hold one line of JSON for each CellItem, and a CellEnd.
	RunCell     Method = "run-cell-2"
	ListKernels Method = "list-kernels" // → KernelInfo list
	StopKernels Method = "stop-kernels" // Cell, of which Context counts
	ForkKernel  Method = "fork-kernel"  // Cell, of which Context, NewContext and Env count → KernelInfo
)

// The languages that need no kernelspec. The host runs Bash in a session, and not as a Cell.
const (
	Python     = "python"
	JavaScript = "javascript"
	TypeScript = "typescript"
	Bash       = "bash"
)

// Limits on a space's kernels, and on the results of one cell.
const (
	MaxKernels      = 8
	MaxResults      = 1000
	MaxResultsBytes = 16 << 20
	// MaxExceptionValue is large because a program may return its answer in an exception, as smolagents does.
	MaxExceptionValue = 1 << 20
)

// A Cell is code for the kernel of a context and language.
type Cell struct {
	Context, Language, Code string
	// NewContext is that of a fork.
	NewContext string `json:",omitempty"`
	// Dir and Env are for a kernel that has to be started.
	Dir     string            `json:",omitempty"`
	Env     map[string]string `json:",omitempty"`
	Timeout time.Duration
	// Runtimes are the programs that may run JavaScript or TypeScript, in the order of preference.
	Runtimes []string `json:",omitempty"`
	// ImageOnly refuses a kernelspec that file operations could have written.
	ImageOnly bool `json:",omitempty"`
}

// A CellItem is a result, a clearing of the cell's output, or the exception that ended the cell.
type CellItem struct {
	// Result holds the forms by MIME type.
	Result json.RawMessage `json:",omitempty"`
	// ID names a result for later ones that Update it.
	ID string `json:",omitempty"`
	// Main marks the value of the last expression.
	Main, Update bool `json:",omitempty"`
	// With Wait, a Clear takes effect only if more output follows.
	Clear, Wait bool `json:",omitempty"`
	// Exception is here since it may be too large for a reply.
	Exception *Exception `json:",omitempty"`
}

// CellEnd is how a cell ended.
type CellEnd struct {
	Kernel   string
	Duration time.Duration
	// Fresh says that the kernel was started for this cell, and Lost that it ended with it.
	Fresh, Lost                      bool `json:",omitempty"`
	TimedOut, OutOfMemory, Truncated bool `json:",omitempty"`
	// Warm says that the kernel was forked from a warm parent.
	Warm bool `json:",omitempty"`
}

// An Exception is what ended a cell early.
type Exception struct{ Name, Value, Traceback string }

// KernelInfo describes a running kernel.
type KernelInfo struct {
	Context, Language, Kernel string
	Busy                      bool
	StartedAt                 time.Time
}

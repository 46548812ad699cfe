package protocol

import "time"

// EventType is the type of the operation that an event answers, or one of the
// constants below.
type EventType string

// The events that are not an operation's own.
const (
	// EventPolicyDenied stands in place of the event of an operation that was refused.
	EventPolicyDenied EventType = "policyDenied"
	// EventApprovalRequired marks where a run came to wait. The operation's own
	// event, or its denial, follows the answer.
	EventApprovalRequired EventType = "approvalRequired"
	// EventError reports a failure of the run itself.
	EventError EventType = "error"
)

// ErrorCategory classifies an EventError.
type ErrorCategory string

// The error categories.
const (
	CategoryValidation ErrorCategory = "validation"
	CategoryPolicy     ErrorCategory = "policy"
	CategoryExecution  ErrorCategory = "execution"
	CategoryTimeout    ErrorCategory = "timeout"
	CategorySystem     ErrorCategory = "system"
)

// An Event is the outcome of an operation. Its Type decides which fields
// apply, and its JSON form holds only those.
type Event struct {
	Type        EventType `json:"type"`
	Timestamp   time.Time `json:"timestamp"`
	OperationID string    `json:"operationId,omitempty"`
	// Success is false for a non-zero exit code, an exception or a timeout too.
	Success bool `json:"success"`
	// Error says why the operation could not be carried out.
	Error string `json:"error,omitempty" doc:"Why the operation could not be carried out. Its results are then left out."`

	Path         string   `json:"path,omitempty"`
	BytesWritten int64    `json:"bytesWritten,omitempty"`
	Content      string   `json:"content,omitempty"`
	Encoding     Encoding `json:"encoding,omitempty" enum:"utf-8,base64"`
	Size         int64    `json:"size,omitempty"`
	EditsApplied int      `json:"editsApplied,omitempty"`

	Command  string `json:"command,omitempty"`
	ExitCode int    `json:"exitCode,omitempty"`
	Stdout   string `json:"stdout,omitempty"`
	Stderr   string `json:"stderr,omitempty"`
	// StdoutBase64 and StderrBase64 hold the exact bytes of a stream that is not UTF-8.
	StdoutBase64 string `json:"stdoutBase64,omitempty"`
	StderrBase64 string `json:"stderrBase64,omitempty"`
	DurationMs   int64  `json:"durationMs,omitempty"`
	TimedOut     bool   `json:"timedOut,omitempty"`
	OutOfMemory  bool   `json:"outOfMemory,omitempty"`
	DiskFull     bool   `json:"diskFull,omitempty"`
	Truncated    bool   `json:"truncated,omitempty"`
	// Warm says that the program or the kernel was forked from an interpreter that had started.
	Warm bool `json:"warm,omitempty" doc:"The program or the kernel was forked from an interpreter that had started."`
	// SessionRestarted says that the session's state was lost since its last command.
	SessionRestarted bool `json:"sessionRestarted,omitempty" doc:"The session's state was lost since its last command."`
	// BlockedHosts are the hosts that the policy denied while the operation ran.
	BlockedHosts []string `json:"blockedHosts,omitempty" doc:"The hosts that the space was kept from while the operation ran."`

	Results []CellResult `json:"results,omitempty" doc:"What the cell displayed and its last value, each by MIME type."`
	// Outputs has the cell's prints and results in order, less what it cleared.
	Outputs   []CellOutput `json:"outputs,omitempty" doc:"The cell's prints and results in order, less what it cleared."`
	Exception *Exception   `json:"exception,omitempty"`
	// Kernel is "ipykernel", "builtin", "node", "bun", "bash" or the name of a kernelspec.
	Kernel string `json:"kernel,omitempty" doc:"ipykernel, builtin, node, bun, bash or the name of a kernelspec."`
	// KernelRestarted says that the context's state was lost, during this cell or since the last.
	KernelRestarted bool `json:"kernelRestarted,omitempty" doc:"The context's state was lost, during this cell or since the last."`

	OperationType OperationType `json:"operationType,omitempty"`
	// Rule is the policy's field that decided, such as shell.blockedPatterns.
	Rule       string         `json:"rule,omitempty" doc:"The policy's field that decided, such as shell.blockedPatterns."`
	Reason     string         `json:"reason,omitempty"`
	Suggestion string         `json:"suggestion,omitempty"`
	Details    map[string]any `json:"details,omitempty"`

	Category ErrorCategory `json:"category,omitempty" enum:"validation,policy,execution,timeout,system"`
	Message  string        `json:"message,omitempty"`
}

// Output is a piece of what a command or a cell printed, sent while a run streams.
type Output struct {
	OperationID string `json:"operationId"`
	// Stream is "stdout" or "stderr".
	Stream string `json:"stream" enum:"stdout,stderr"`
	Data   string `json:"data"`
	// DataBase64 holds the exact bytes of a piece that is not UTF-8.
	DataBase64 string `json:"dataBase64,omitempty"`
	// Display is set in place of Data if a cell shows, updates or clears results.
	Display *Display `json:"display,omitempty" doc:"In place of data, if a cell shows, updates or clears results."`
}

// Package protocol defines what clients and Agent Spaces say to each other:
// operations, events, and the resources of the REST API.
package protocol

// Version is the version of the operations protocol that this package speaks.
const Version = "1.0"

// Limits on one message and its run.
const (
	MaxMessageBytes  = 32 << 20 // a JSON body
	MaxDepth         = 64       // JSON nesting
	MaxOperations    = 1000     // operations in a message
	MaxCommandBytes  = 1 << 20  // a shell command
	MaxOutputBytes   = 1 << 20  // what an event keeps of stdout, and of stderr
	MaxRunEventBytes = 64 << 20 // all events of a run
)

// A Message is a batch of operations, which run in order.
type Message struct {
	// ProtocolVersion defaults to Version.
	ProtocolVersion string      `json:"protocolVersion,omitempty"`
	Operations      []Operation `json:"operations"`
	// StopOnError ends the run at the first operation that does not succeed.
	StopOnError bool `json:"stopOnError,omitempty"`
}

// A OneShot is a message for a space that exists only while the message runs.
type OneShot struct {
	Message
	// ID is echoed as the run's InputID.
	ID    string        `json:"id,omitempty"`
	Space *SpaceOptions `json:"space,omitempty"`
}

// OperationType says what an operation does.
type OperationType string

// The operation types.
const (
	OpMessage    OperationType = "message"
	OpCreateFile OperationType = "createFile"
	OpReadFile   OperationType = "readFile"
	OpEditFile   OperationType = "editFile"
	OpDeleteFile OperationType = "deleteFile"
	OpShell      OperationType = "shell"
)

// Encoding says how a JSON string stands for bytes. The default is UTF8.
type Encoding string

// The encodings.
const (
	UTF8   Encoding = "utf-8"
	Base64 Encoding = "base64"
)

// An Operation is one step of a run. Its Type decides which fields apply.
type Operation struct {
	Type OperationType `json:"type"`
	// ID is echoed as the event's OperationID. The server gives one by default.
	ID string `json:"id,omitempty"`

	Path      string   `json:"path,omitempty"`
	Content   string   `json:"content,omitempty"`
	Encoding  Encoding `json:"encoding,omitempty"`
	Overwrite bool     `json:"overwrite,omitempty"`
	Edits     []Edit   `json:"edits,omitempty"`

	Command string            `json:"command,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Stdin   string            `json:"stdin,omitempty"`
	// Timeout is in milliseconds. Zero means the space's default.
	Timeout int64 `json:"timeout,omitempty"`
}

// An Edit replaces literal text in a file.
type Edit struct {
	OldContent string `json:"oldContent"`
	NewContent string `json:"newContent"`
	// ReplaceAll lets OldContent occur more than once.
	ReplaceAll bool `json:"replaceAll,omitempty"`
}

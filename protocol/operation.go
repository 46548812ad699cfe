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
	MaxCommandBytes  = 1 << 20  // a shell command, or a cell of code
	MaxOutputBytes   = 1 << 20  // what an event keeps of stdout, and of stderr
	MaxRunEventBytes = 64 << 20 // all events of a run, apart from their Outputs
)

// A Message is a batch of operations, which run in order.
type Message struct {
	// ProtocolVersion defaults to Version.
	ProtocolVersion string      `json:"protocolVersion,omitempty" enum:"1.0"`
	Operations      []Operation `json:"operations" maxItems:"1000"`
	// StopOnError ends the run at the first operation that does not succeed.
	StopOnError bool `json:"stopOnError,omitempty" doc:"End the run at the first operation that does not succeed."`
}

// A OneShot is a message for a space that exists only while the message runs.
type OneShot struct {
	Message
	// ID is echoed as the run's InputID.
	ID    string        `json:"id,omitempty" doc:"Echoed as the run's inputId."`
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
	OpCode       OperationType = "code"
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
	ID string `json:"id,omitempty" doc:"Echoed as the event's operationId. Unique in its message."`
	// User defaults to the space's own. Any other needs a space with Sudo.
	User User `json:"user,omitempty" doc:"agent, root or an account of the image. Any but the space's own needs a space with sudo."`

	Path      string   `json:"path,omitempty" minLength:"1" doc:"Absolute, relative to the space's workdir, or under ~."`
	Content   string   `json:"content,omitempty"`
	Encoding  Encoding `json:"encoding,omitempty" enum:"utf-8,base64"`
	Overwrite bool     `json:"overwrite,omitempty"`
	Edits     []Edit   `json:"edits,omitempty" minItems:"1" maxItems:"1000"`

	Code     string `json:"code,omitempty" minLength:"1"`
	Language string `json:"language,omitempty" doc:"python by default; javascript, typescript or bash; or the name or language of an installed Jupyter kernel."`
	Context  string `json:"context,omitempty" doc:"Cells of one context share their state. It is \"default\" by default."`

	Command string `json:"command,omitempty" minLength:"1" doc:"A script for bash. Either this or argv is required."`
	// Argv, in place of Command, is a program and its arguments, which no shell reads.
	Argv []string `json:"argv,omitempty" minItems:"1" doc:"In place of command: a program and its arguments, with no shell."`
	// Session names a shell that lasts between commands, which it runs one at a time.
	Session string `json:"session,omitempty" doc:"A name. Commands of one session run one at a time in a lasting shell, which keeps its directory, variables and functions."`
	// FromSession names a session whose directory and exported variables the command starts with, in a new shell.
	FromSession string            `json:"fromSession,omitempty" doc:"Start in a new shell, with the directory and the exported variables that this session had after its last command."`
	Cwd         string            `json:"cwd,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	// StdinBase64, in place of Stdin, is input that need not be text.
	StdinBase64 string `json:"stdinBase64,omitempty" doc:"In place of stdin, for bytes."`
	// OpenStdin, in place of Stdin, has the command read what is sent to its run's attach route.
	OpenStdin bool `json:"openStdin,omitempty" doc:"In place of stdin: stream the input through the run's attach route."`
	// Timeout is in milliseconds. Zero means the space's default.
	Timeout int64 `json:"timeout,omitempty" minimum:"0" doc:"In milliseconds. Zero means the space's default."`
}

// An Edit replaces literal text in a file.
type Edit struct {
	OldContent string `json:"oldContent" minLength:"1"`
	NewContent string `json:"newContent"`
	// ReplaceAll lets OldContent occur more than once.
	ReplaceAll bool `json:"replaceAll,omitempty"`
}

package protocol

import (
	"cmp"
	"math"
	"time"
)

// MaxInputBytes bounds one write to a process.
const MaxInputBytes = 1 << 20

// ProcessStatus says whether a process has ended.
type ProcessStatus string

// The statuses of a process.
const (
	ProcessRunning ProcessStatus = "running"
	ProcessExited  ProcessStatus = "exited"
)

// ProcessOptions describe a command that runs on its own, with no timeout.
type ProcessOptions struct {
	Command string            `json:"command" minLength:"1"`
	Cwd     string            `json:"cwd,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	User    User              `json:"user,omitempty" doc:"agent, root or an account of the image. Any but the space's own needs a space with sudo."`
	PTY     bool              `json:"pty,omitempty" doc:"Run it on a terminal."`
	// FromSession is as in Operation.
	FromSession string `json:"fromSession,omitempty" doc:"Start in a new shell, with the directory and the exported variables that this session had after its last command."`
	// SeparateStderr makes stderr a second stream, with offsets of its own.
	SeparateStderr bool `json:"separateStderr,omitempty" doc:"Keep stderr apart from the output, to be read with stream=stderr. Not with pty."`
	TerminalSize
}

// A TerminalSize is in characters. The default is 80 by 24.
type TerminalSize struct {
	Cols int `json:"cols,omitempty" minimum:"0" maximum:"65535"`
	Rows int `json:"rows,omitempty" minimum:"0" maximum:"65535"`
}

// Validate checks that a terminal can have the size.
func (s TerminalSize) Validate() error {
	return cmp.Or(checkRange("cols", s.Cols, 1, math.MaxUint16), checkRange("rows", s.Rows, 1, math.MaxUint16)).orNil()
}

// Validate checks the options as those of a shell operation, and the size.
func (o ProcessOptions) Validate() error {
	if !o.PTY && o.TerminalSize != (TerminalSize{}) {
		return Invalid("pty", "must be true where cols or rows is given")
	}
	if o.PTY && o.SeparateStderr {
		return Invalid("separateStderr", "cannot go with pty, since a terminal has one stream")
	}
	asShell := Operation{Command: o.Command, Cwd: o.Cwd, Env: o.Env, FromSession: o.FromSession}
	return cmp.Or(asShell.validateShell().orNil(), o.User.Validate(), o.TerminalSize.Validate())
}

// A Process is a command that was started on its own.
type Process struct {
	ID             string        `json:"id"`
	Command        string        `json:"command" doc:"Its first 1,024 bytes."`
	PID            int           `json:"pid" doc:"Its process id within the space, which is also that of its group."`
	PTY            bool          `json:"pty"`
	SeparateStderr bool          `json:"separateStderr,omitempty"`
	Status         ProcessStatus `json:"status" enum:"running,exited"`
	// ExitCode is set once it has exited, and is 128+n after signal n.
	ExitCode    *int `json:"exitCode,omitempty" doc:"128+n after signal n."`
	OutOfMemory bool `json:"outOfMemory,omitempty"`
	// Warm says that it was forked from an interpreter that had started.
	Warm        bool       `json:"warm,omitempty" doc:"It was forked from an interpreter that had started."`
	OutputBytes int64      `json:"outputBytes" doc:"How much it has printed: the offset of its next byte."`
	StderrBytes int64      `json:"stderrBytes,omitempty" doc:"The same for stderr, with separateStderr."`
	StartedAt   time.Time  `json:"startedAt"`
	EndedAt     *time.Time `json:"endedAt,omitempty"`
}

// ProcessOutput is a piece of what a process printed, on stdout and stderr together unless it keeps them apart.
type ProcessOutput struct {
	Output string `json:"output"`
	// OutputBase64 is set where Output had to replace bytes that are not UTF-8.
	OutputBase64 string `json:"outputBase64,omitempty" doc:"The exact bytes, if they are not UTF-8."`
	// Next is the offset, in bytes, to read from next.
	Next int64 `json:"next" doc:"The offset, in bytes, to read from next."`
	// Dropped counts the bytes before this piece that were no longer kept.
	Dropped int64 `json:"dropped" doc:"How many bytes before this piece were no longer kept."`
	// ExitCode is set by a read, not in a stream, when no more output will come.
	ExitCode *int `json:"exitCode,omitempty" doc:"Set by a read, not in a stream, when no more output will come."`
}

// ProcessInput is what to write to a process.
type ProcessInput struct {
	Data     string   `json:"data,omitempty"`
	Encoding Encoding `json:"encoding,omitempty" enum:"utf-8,base64"`
	// Close ends the input after Data. On a terminal it types Ctrl-D.
	Close bool `json:"close,omitempty" doc:"End the input after the data. On a terminal it types Ctrl-D."`
}

// Bytes checks the input, and returns what Data stands for.
func (i ProcessInput) Bytes() ([]byte, error) {
	if err := i.Encoding.validate(); err != nil {
		return nil, err
	}
	data, err := i.Encoding.decode(i.Data)
	switch {
	case err != nil:
		return nil, Invalid("data", "is not base64")
	case len(data) > MaxInputBytes:
		return nil, fieldError(CodeTooLarge, "data",
			"is %d bytes, over the limit of %d MiB; send it in parts", len(data), MaxInputBytes>>20)
	}
	return data, nil
}

// ProcessSignal names a signal to send.
type ProcessSignal struct {
	Signal string `json:"signal" minLength:"1" doc:"A name such as SIGTERM or INT."`
}

// ControlType says what a Control means.
type ControlType string

// A client sends resize and eof. A server sends dropped, and last either exit or error.
const (
	ControlResize  ControlType = "resize"
	ControlEOF     ControlType = "eof"
	ControlDropped ControlType = "dropped"
	ControlExit    ControlType = "exit"
	ControlError   ControlType = "error"
)

// A Control is a text frame on the WebSocket of an attached process.
type Control struct {
	Type ControlType `json:"type"`
	TerminalSize
	Dropped  int64  `json:"dropped,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Error    *Error `json:"error,omitempty"`
}

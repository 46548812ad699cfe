package wire

import "time"

// The calls on shell sessions.
const (
	SessionExec  Method = "session.exec" // as Exec, with a Session
	ListSessions Method = "session.list" // → SessionInfo list
	StopSession  Method = "session.stop" // Command, of which the Session's Name counts
)

// MaxSessions bounds the shell sessions of a space.
const MaxSessions = 32

// A ShellSession makes a Command's Script run in the lasting shell of that name. The Command's Env is then
// only what all commands get, and the shell takes over what has changed in that since its last command.
type ShellSession struct {
	Name string
	// Env is for this command alone.
	Env map[string]string `json:",omitempty"`
	// ChangeDir moves the shell to the Command's Dir, which is otherwise only where a new one starts.
	ChangeDir bool `json:",omitempty"`
	// CatchExit suits commands that are written as whole scripts. If the shell is bash, `exit` ends only the command,
	// and `set -eux -o pipefail` lasts no longer. All of a session's commands must agree on it.
	CatchExit bool `json:",omitempty"`
}

// A FromSession makes a Command's Script start in a new shell, with the directory and the exported variables
// that a session had after its last command.
type FromSession struct {
	Name string
	// HadState says that the session has run a command, so that its loss is worth a warning.
	HadState bool `json:",omitempty"`
}

// SessionInfo describes a session whose shell runs.
type SessionInfo struct {
	Name string
	// User is as in Command.
	User      string
	Busy      bool
	StartedAt time.Time
}

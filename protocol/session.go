package protocol

import (
	"strings"
	"time"
)

// A Session is a shell that lasts between the shell operations that name it.
type Session struct {
	Name      string    `json:"name"`
	User      User      `json:"user"`
	Status    string    `json:"status" enum:"idle,busy"`
	StartedAt time.Time `json:"startedAt"`
}

func (o Operation) validateSession() *Error {
	// A shell starts the program there, and would take such a name for an option of exec.
	if o.Session != "" && len(o.Argv) > 0 && strings.HasPrefix(o.Argv[0], "-") {
		return Invalid("argv[0]", "must not begin with - in a session; give the program's path")
	}
	return checkKernelName("session", o.Session, "._-")
}

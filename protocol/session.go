package protocol

import (
	"cmp"
	"strings"
	"time"
)

// ToolSession is the session of the run_shell calls that name none. In it, exit ends only the command, since
// models often write `|| exit 1`.
const ToolSession = "run_shell"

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
	if o.FromSession != "" && (o.Session != "" || o.Cwd != "" || len(o.Argv) > 0) {
		return Invalid("fromSession", "cannot go with session, cwd or argv")
	}
	return cmp.Or(checkKernelName("session", o.Session, "._-"), checkKernelName("fromSession", o.FromSession, "._-"))
}

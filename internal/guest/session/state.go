//go:build linux

package session

import (
	"fmt"
	"maps"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// stateVariable carries the state to a new shell, so that the command's line numbers stay its own.
	stateVariable = "__spaces_state"
	// maxStateBytes is within what Linux takes for one variable.
	maxStateBytes = 100 << 10
)

// A state is what a shell passes on to commands that run beside it.
type state struct {
	// script sets the exported variables, PWD among them.
	script string
	// env is the environment that the space had given the shell by then.
	env map[string]string
}

// Inherit changes a command to start in the directory, and with the exported variables, that its FromSession
// had after its last command. env is the whole environment that the command would have had.
func (t *Table) Inherit(command *wire.Command, env map[string]string) error {
	from := command.FromSession
	sh := t.find(from.Name)
	if !sh.alive() {
		if from.HadState {
			command.Script = "echo 'spaces: the session has ended, so its directory and variables are gone' >&2; " +
				command.Script
		}
		return nil
	}
	if sh.user != command.User { // whose state could otherwise run as root
		return sh.wrongUser(from.Name)
	}
	saved := sh.state.Load()
	var script strings.Builder
	// Some variables are read-only. If the directory is gone, the command must not run in another.
	fmt.Fprintf(&script, "\\command eval %s 2>/dev/null; \\command cd \"$PWD\" || exit; ", quote(saved.script))
	writeChanges(&script, saved.env, env)
	if script.Len() > maxStateBytes {
		return &wire.Error{Reason: wire.Invalid, Message: fmt.Sprintf(
			"session %q exports over %d KiB of variables; unset some", from.Name, maxStateBytes>>10)}
	}
	own := map[string]string{stateVariable: script.String()}
	maps.Copy(own, command.Env)
	command.Env = own
	command.Script = fmt.Sprintf(`eval "unset %s; $%[1]s"; %s`, stateVariable, command.Script)
	return nil
}

//go:build linux

package guest

import (
	"maps"
	"os"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/guest/session"
	"github.com/agent-spaces/spaces/internal/wire"
)

// beginInSession starts a command in its session's shell.
func (g *guest) beginInSession(
	user *account.Account, command wire.Command,
) (_ *session.Command, none proctable.Streams, err error) {
	space := session.Space{Spawner: g.spawner, User: user}
	err = space.User.Do(func() (err error) {
		space.Shell, err = findShell()
		if err == nil && command.Session.ChangeDir {
			err = checkDir(command.Dir)
		}
		return err
	})
	if err != nil {
		return nil, none, err
	}
	start := command
	space.Launch = func(argv []string, streams []*os.File) (*proc.Process, error) {
		start.Script, start.Argv = "", argv
		return g.launcher(space.User, start, false, nil)(streams)
	}
	if own := command.Session.Env; own["PYTHONPATH"] != "" { // which must still lead to the space's modules
		both := maps.Clone(own)
		both[wire.SocketVariable] = command.Env[wire.SocketVariable]
		own["PYTHONPATH"] = g.environment(space.User, both)["PYTHONPATH"]
	}
	command.Env = g.environment(space.User, command.Env)
	return g.sessions.Begin(space, command)
}

//go:build linux

package guest

import (
	"cmp"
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
	dir := cmp.Or(command.Dir, wire.Workspace)
	if own := command.Session.Env; len(own) > 0 { // which must still lead to the space's modules and trust stores
		both := map[string]string{}
		maps.Copy(both, command.Env)
		maps.Copy(both, own)
		both = g.environment(space.User, both, dir)
		for name := range own {
			own[name] = both[name]
		}
	}
	command.Env = g.environment(space.User, command.Env, dir)
	return g.sessions.Begin(space, command)
}

// inherit gives a command the state of its FromSession, if it has one.
func (g *guest) inherit(user *account.Account, command *wire.Command) error {
	if command.FromSession == nil {
		return nil
	}
	return g.sessions.Inherit(command, g.environment(user, command.Env, cmp.Or(command.Dir, wire.Workspace)))
}

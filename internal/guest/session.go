//go:build linux

package guest

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/session"
	"github.com/agent-spaces/spaces/internal/wire"
)

// beginInSession starts a command in its session's shell.
func (g *guest) beginInSession(user *account.Account, command wire.Command) (_ session.Begun, err error) {
	space := session.Space{Spawner: g.spawner, User: user, Warm: g.warmStart(command.Script)}
	err = space.User.Do(func() (err error) {
		space.Shell, err = findShell()
		if err == nil && command.Session.ChangeDir {
			err = checkDir(command.Dir)
		}
		return err
	})
	if err != nil {
		return session.Begun{}, err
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

var errNotWarm = errors.New("the program cannot start warm")

// warmStart returns nil unless a script is one plain call of a Python, and the sandbox has warm starts.
func (g *guest) warmStart(script string) *session.WarmStart {
	words, ok := plainWords(script)
	if g.warm == nil || !ok || len(script) > maxArgLen || !wire.IsPython("/"+path.Base(words[0])) {
		return nil
	}
	launch := func(dir string, env map[string]string, streams []*os.File) (*proc.Process, error) {
		if checkDir(dir) != nil || slices.ContainsFunc(strings.Split(env["PATH"], ":"), isUnusualPathEntry) {
			return nil, errNotWarm
		}
		found, err := findProgram(words[0], env["PATH"], dir)
		if err != nil || !isELF(found) {
			return nil, errNotWarm
		}
		env["_"] = found
		program := proc.Program{Path: found, Argv: words, Env: wire.Environ(env), Dir: dir, Files: streams}
		if process := g.startWarm(program, nil); process != nil {
			return process, nil
		}
		return nil, errNotWarm
	}
	return &session.WarmStart{Name: words[0], Launch: launch}
}

// inherit gives a command the state of its FromSession, if it has one.
func (g *guest) inherit(user *account.Account, command *wire.Command) error {
	if command.FromSession == nil {
		return nil
	}
	return g.sessions.Inherit(command, g.environment(user, command.Env, cmp.Or(command.Dir, wire.Workspace)))
}

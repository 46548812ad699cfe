//go:build linux

package guest

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/sudo"
	"github.com/agent-spaces/spaces/internal/wire"
)

// sudoLink comes before an image's own sudo on PATH, which cannot work without its set-id bit.
const sudoLink = "/usr/local/bin/sudo"

// enableSudo lets calls name a user, and provides the command sudo as a link to the guest's program.
func (g *guest) enableSudo(asRoot bool, program string) error {
	login := g.workload.Login
	g.ownUser = cmp.Or(login.User, wire.User)
	if asRoot {
		g.ownUser = account.Root.Name
	}
	// A space whose root has filled the disk or deleted its account must still start, so that it can be repaired.
	own, unknown := g.account("")
	_ = account.Root.Do(func() error {
		_ = os.Mkdir(account.Root.Home, 0o700)
		if login.Home != wire.Home && !login.HomeIsMount {
			_ = os.Lchown(wire.Home, wire.UID, wire.UID)
		}
		if unknown == nil && !login.WorkspaceIsMount {
			_ = os.Lchown(wire.Workspace, int(own.UID), int(own.GID))
		}
		if g.ownUser != wire.User {
			account.PreferImages()
		}
		if target, _ := os.Readlink(sudoLink); target != program && strings.HasSuffix(target, "spaces-guest") {
			_ = os.Remove(sudoLink) // from a snapshot of another backend
		}
		// Git refuses to commit for an account with no full name, as useradd makes them. This config ranks lowest.
		if config, err := os.OpenFile("/etc/gitconfig", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = config.WriteString("[user]\n\tname = " + wire.User + "\n")
			_ = config.Close()
		}
		_ = os.MkdirAll(path.Dir(sudoLink), 0o755)
		return os.Symlink(program, sudoLink)
	})
	return sudo.Server{Allow: g.maySudo, Start: func(files []*os.File, terminal bool) (*proc.Process, error) {
		return g.spawner.Start(proc.Program{
			Path: program, Argv: []string{"spaces-guest", sudo.ElevatedArg}, Dir: "/",
			Files: files, Terminal: terminal, User: account.Root.Credential(),
		}.WithRlimits(g.workload.Rlimits))
	}}.Listen()
}

// maySudo keeps a service's account, such as nobody, from becoming root.
func (g *guest) maySudo(uid uint32) bool {
	if own, err := account.Lookup(g.ownUser); uid == wire.UID || err == nil && uid == own.UID {
		return true
	}
	caller, err := account.Lookup(fmt.Sprint(uid))
	listed := false
	g.launching.Lock() // or a flood of callers would hold a thread each
	defer g.launching.Unlock()
	_ = account.Root.Do(func() error {
		listed = err == nil && caller.InSudoers()
		return nil
	})
	return listed
}

// account returns the user that a call names, or the space's own for an empty name. It is nil without sudo.
func (g *guest) account(name string) (*account.Account, error) {
	if g.ownUser == "" && name == "" {
		return nil, nil //nolint:nilnil // see Account.Do
	}
	if g.ownUser == "" {
		return nil, fmt.Errorf("the sandbox has no sudo, so it cannot act as %q", name)
	}
	user, err := account.Lookup(cmp.Or(name, g.ownUser))
	if err != nil {
		return nil, err
	}
	if name == "" {
		user.Home = cmp.Or(g.workload.Login.Home, user.Home)
	}
	if _, err := os.Lstat(user.Home); err != nil && path.Dir(user.Home) == "/home" { // useradd makes none by default
		_ = account.Root.Do(func() error {
			if err := os.Mkdir(user.Home, 0o755); err != nil {
				return err
			}
			return os.Lchown(user.Home, int(user.UID), int(user.GID))
		})
	}
	return &user, nil
}

func (g *guest) findHome(name string) (string, error) {
	user, err := g.account(name)
	if user == nil {
		return wire.Home, err
	}
	return user.Home, nil
}

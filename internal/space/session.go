package space

import (
	"cmp"
	"context"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func sessionKey(name string) store.Kernel { return store.Kernel{Context: name, Session: true} }

// moveToSession turns the command of an operation into one of that operation's session.
func moveToSession(command *guestclient.Command, operation protocol.Operation) {
	command.Session = &wire.ShellSession{Name: operation.Session, Env: operation.Env, ChangeDir: operation.Cwd != ""}
	if len(command.Argv) > 0 { // exec finds a program, and never a function or a builtin
		command.Script, command.Argv = `(\exec `+shellrule.Join(command.Argv)+")", nil
	}
}

// noteNewShell records that a session has state from now on, and reports whether it had some before.
func (sp *space) noteNewShell(ctx context.Context, name string) (restarted bool) {
	restarted = sp.kernels.has(sessionKey(name))
	sp.noteKernel(context.WithoutCancel(ctx), sessionKey(name), true)
	return restarted
}

// Sessions are the lasting shells of one space. Its calls leave a paused space so.
type Sessions struct{ space *space }

// Sessions returns the shells that the space's shell operations have started.
func (h Space) Sessions() Sessions { return Sessions{h.space} }

// List returns the sessions whose shells run, oldest first.
func (s Sessions) List(ctx context.Context) ([]protocol.Session, error) {
	sessions := []protocol.Session{}
	err := s.space.ifRunning(ctx, func(client *guestclient.Client) error {
		all, err := client.Sessions(ctx)
		for _, each := range all {
			if strings.HasPrefix(each.Name, bashSessionPrefix) {
				continue
			}
			session := protocol.Session{
				Name: each.Name, User: cmp.Or(protocol.User(each.User), s.space.record().User),
				Status: "idle", StartedAt: each.StartedAt.UTC(),
			}
			if each.Busy {
				session.Status = "busy"
			}
			sessions = append(sessions, session)
		}
		return err
	})
	return sessions, err
}

// Stop ends a session, with all that its commands started. The name can then be used as a new one.
func (s Sessions) Stop(ctx context.Context, name string) error {
	if err := s.space.wakeIfFrozen(ctx); err != nil {
		return err
	}
	known := s.space.kernels.has(sessionKey(name)) // even if its shell has gone
	err := s.space.ifRunning(ctx, func(client *guestclient.Client) error {
		err := client.StopSession(ctx, name)
		if wire.HasReason(err, wire.NotFound) {
			return nil
		}
		known = true
		return err
	})
	if err != nil {
		return err
	}
	if !known {
		return protocol.Errorf(protocol.CodeNotFound,
			"space %s has no session %.80q; list its sessions to see which it has", s.space.id, name)
	}
	s.space.noteKernel(ctx, sessionKey(name), false)
	return nil
}

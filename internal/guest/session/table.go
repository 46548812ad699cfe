//go:build linux

// Package session runs commands in shells that last between them.
//
// A session's shell is bash, or any POSIX sh, and is interactive though it has no terminal. That is the one mode
// in which a shell survives an error, and takes SIGINT for the end of the current command, be that a loop of
// builtins. It reads lines from a socket, and answers there with exit statuses and its exported variables.
//
// For each command the guest makes a script and two FIFOs, and has the shell source the script. So a command's
// output is its own, and what an earlier one left in the background cannot mix with it. The command's text is
// one quoted argument of eval, and the socket is out of its reach, so no text can be taken for the guest's own.
// The shell gives itself a new proc.Tag before each command, by which the guest finds that command's processes.
package session

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

// turnTimeout bounds the wait for a session's earlier command. The host sends one at a time,
// so that can only be one of a lost connection, which is being killed.
const turnTimeout = 10 * time.Second

// A Space is what sessions need of the guest.
type Space struct {
	Spawner *proc.Spawner
	// User is who runs the command, and owns the pipes and files that the shell must open.
	User *account.Account
	// Shell is the path of the image's bash or sh.
	Shell string
	// Launch starts a program as the command's user, with its environment and with these standard streams.
	Launch func(argv []string, streams []*os.File) (*proc.Process, error)
	// Warm is nil unless the command may start warm.
	Warm *WarmStart
}

// Begun is a command that has started.
type Begun struct {
	Process proctable.Process
	Streams proctable.Streams
	// Fresh says that the shell was started for this command.
	Fresh bool
	shell *shell
}

// ShellEnded reports whether the session's state is lost.
func (b Begun) ShellEnded() bool { return !b.shell.alive() }

// A Table holds the sessions of a space. The zero value has none. Its methods may run at once.
type Table struct {
	mu       sync.Mutex
	sessions []*session // oldest first
}

// A session holds the shells of one name, one after another.
type session struct {
	name string
	// turn is a lock, held by the command that runs.
	turn chan struct{}
	// Table.mu guards the rest. commands counts those that run or wait.
	commands int
	shell    *shell
}

// Begin starts a command in its session's shell, which it starts first if there is none.
func (t *Table) Begin(space Space, request wire.Command) (_ Begun, err error) {
	s, err := t.acquire(request.Session.Name)
	if err != nil {
		return Begun{}, err
	}
	defer func() {
		if err != nil {
			t.release(s)
		}
	}()
	sh := s.shell // only the holder of the turn changes it
	fresh := !sh.alive()
	if fresh {
		if sh, err = startShell(space, request); err != nil {
			return Begun{}, err
		}
		t.mu.Lock()
		s.shell = sh
		t.mu.Unlock()
	} else if sh.user != request.User {
		return Begun{}, sh.wrongUser(s.name)
	}
	process, streams, asked := sh.startWarm(space.Warm, request, fresh)
	if process != nil {
		go func() {
			sh.status = process.ExitCode()
			sh.spawner.EndLoan(sh.process)
			t.release(s)
		}()
		return Begun{process, streams, fresh, sh}, nil
	}
	command, streams, err := sh.begin(request, fresh && !asked, func() { t.release(s) })
	if err != nil && fresh { // or the next command would take it for the one that the caller knew
		sh.kill()
	}
	return Begun{command, streams, fresh, sh}, err
}

func (sh *shell) wrongUser(session string) error {
	owner := "the space's own user"
	if sh.user != "" {
		owner = fmt.Sprintf("the user %q", sh.user)
	}
	return &wire.Error{Reason: wire.Invalid, Message: fmt.Sprintf(
		"session %q belongs to %s; give the same user as before, or another session", session, owner)}
}

// acquire returns a session whose turn the caller has.
func (t *Table) acquire(name string) (*session, error) {
	s, err := t.enter(name)
	if err != nil {
		return nil, err
	}
	select {
	case s.turn <- struct{}{}:
		return s, nil
	case <-time.After(turnTimeout):
		t.leave(s)
		return nil, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
			"session %q still runs an earlier command; try again, or stop the session", name)}
	}
}

func (t *Table) release(s *session) {
	<-s.turn
	t.leave(s)
}

func (t *Table) enter(name string) (*session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sessions = slices.DeleteFunc(t.sessions, func(s *session) bool { return s.commands == 0 && !s.shell.alive() })
	i := slices.IndexFunc(t.sessions, func(s *session) bool { return s.name == name })
	if i < 0 {
		i = len(t.sessions)
		if i >= wire.MaxSessions {
			return nil, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
				"the space is at its limit of %d sessions; use one of them, or end one with the command exit "+
					"or with DELETE /v1/spaces/{id}/sessions/{session}", wire.MaxSessions)}
		}
		t.sessions = append(t.sessions, &session{name: name, turn: make(chan struct{}, 1)})
	}
	t.sessions[i].commands++
	return t.sessions[i], nil
}

func (t *Table) leave(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.commands--
}

// List describes the sessions that have a shell, oldest first.
func (t *Table) List() (list []wire.SessionInfo) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		if s.shell.alive() {
			list = append(list, wire.SessionInfo{
				Name: s.name, User: s.shell.user, Busy: s.commands > 0, StartedAt: s.shell.startedAt,
			})
		}
	}
	return list
}

// find returns a session's last shell, or nil.
func (t *Table) find(name string) *shell {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		if s.name == name {
			return s.shell
		}
	}
	return nil
}

// Stop ends a session's shell, with all that its commands started.
func (t *Table) Stop(name string) error {
	found := t.find(name)
	if !found.alive() {
		return &wire.Error{Reason: wire.NotFound, Message: fmt.Sprintf("there is no session %.80q", name)}
	}
	found.kill()
	return nil
}

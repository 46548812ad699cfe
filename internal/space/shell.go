package space

import (
	"cmp"
	"context"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// exitTimedOut is the exit code of a command whose time is up, as from timeout(1).
const exitTimedOut = 124

// commandLine is how the policy, the audit and an event see a shell operation. An argv is quoted so that a
// shell would read the same words.
func commandLine(operation protocol.Operation) string {
	return cmp.Or(operation.Command, shellrule.Join(operation.Argv))
}

func (r *run) shell(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	event.Command = commandLine(operation)
	user, err := r.space.userOf(operation.User)
	if err != nil {
		return err
	}
	dir, err := r.space.resolvePath(ctx, user, operation.Cwd)
	if err != nil {
		return err
	}
	if operation.Session != "" { // the timeout begins only with its turn
		unlock, err := r.space.sessionTurns.Lock(ctx, operation.Session)
		if err != nil {
			return err
		}
		defer unlock()
	}
	reserve := r.budget.outputReserver(ctx)
	stdout := output.NewStream(operation.ID, "stdout", r.observer.Output, reserve)
	stderr := output.NewStream(operation.ID, "stderr", r.observer.Output, reserve)
	defer output.Finish(event, stdout, stderr)
	command := guestclient.Command{
		Script: operation.Command, Argv: operation.Argv, Dir: dir, User: user,
		Stdout: stdout, Stderr: stderr, Signals: r.signals, FromSession: r.space.fromSession(operation.FromSession),
	}
	if input := operation.Input(); input != "" {
		command.Stdin = strings.NewReader(input)
	}
	if operation.OpenStdin {
		stdin, release := r.openStdin(operation)
		defer release()
		command.Stdin = stdin
	}
	e := r.space.newExecution(ctx, r.id, operation, r.space.timeoutOf(operation), r.approver())
	defer e.close()
	env := operation.Env
	if operation.Session != "" {
		moveToSession(&command, operation)
		command.Session.CatchExit = operation.Session == protocol.ToolSession
		env = nil // or a new shell would keep it
	}
	command.Env = r.space.prepareGuest(ctx, r.guest, env, e.socket)
	return e.runCommand(r.guest, command, event)
}

// fromSession returns nil for an empty name.
func (sp *space) fromSession(name string) *wire.FromSession {
	if name == "" {
		return nil
	}
	return &wire.FromSession{Name: name, HadState: sp.kernels.has(sessionKey(name))}
}

// runCommand starts a command in the guest, waits for it, and puts how it ended in the event.
func (e *execution) runCommand(client *guestclient.Client, command guestclient.Command, event *protocol.Event) error {
	command.Timeout = e.guestTimeout
	e.begin()
	exit, err := client.Exec(e.ctx, command)
	event.ExitCode, event.DurationMs, event.Warm = exit.Code, exit.Duration.Milliseconds(), exit.Warm
	event.TimedOut, event.OutOfMemory, event.DiskFull = exit.TimedOut, exit.OutOfMemory, exit.DiskFull
	if exit.NewSession && command.Session != nil {
		event.SessionRestarted = e.space.noteNewShell(e.ctx, command.Session.Name)
	}
	err = e.completeEvent(event, err)
	if event.TimedOut {
		event.ExitCode = exitTimedOut
	}
	return err
}

// A Command is a program to run with no shell, and with its streams unaltered.
type Command struct {
	Argv []string
	// Dir is absolute, and defaults to the workdir.
	Dir string
	// User defaults to the space's own.
	User protocol.User
	// Env is laid over the space's environment.
	Env            map[string]string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Timeout is none when zero, unless the policy was given one.
	Timeout time.Duration
	// Signals are passed on to the command's process group.
	Signals <-chan syscall.Signal
	// Typed says that Stdin holds commands for a shell, which go by the rule for a terminal.
	Typed bool
	// Approve is asked if the command, or a tool that it calls, needs approval. Without it, that denies.
	Approve Approver
}

// Exec runs a command in the space and records no run. The event has the exit
// code and flags, and no output. If ctx ends or a stream fails, the command is
// killed, and the event comes with that error.
func (h Space) Exec(ctx context.Context, command Command) (protocol.Event, error) {
	line := shellrule.Join(command.Argv)
	switch {
	case len(command.Argv) == 0 || command.Argv[0] == "":
		return protocol.Event{}, protocol.Invalid("command", "is required, and must not be empty")
	case strings.ContainsRune(line, 0):
		return protocol.Event{}, protocol.Invalid("command", "holds a NUL character")
	case len(line) > protocol.MaxCommandBytes:
		return protocol.Event{}, protocol.Invalid("command",
			"is over the limit of %d MiB; pass the data on stdin", protocol.MaxCommandBytes>>20)
	case command.Timeout < 0:
		return protocol.Event{}, protocol.Invalid("timeout", "must not be negative")
	}
	user, err := h.userOf(command.User)
	if err != nil {
		return protocol.Event{}, err
	}
	done, err := h.admit()
	if err != nil {
		return protocol.Event{}, err
	}
	defer done()

	operation := protocol.Operation{
		Type: protocol.OpShell, ID: "exec", Command: line, Env: command.Env, User: command.User,
	}
	entry := protocol.AuditEntry{Action: "exec", Target: line, User: command.User}
	approver := h.approverOf(command.Approve)
	timeout, decision := h.policy().ExecTimeout(command.Timeout)
	if command.Typed && decision.Verdict == policy.Allow {
		decision = h.policy().Terminal()
	}
	if decision.Verdict == policy.Allow {
		judge := func() policy.Decision { return h.policy().Argv(command.Argv, h.callersEnv(command.Env)) }
		decision, err = h.decide(ctx, judge, operation, entry, approver)
		if err != nil {
			return protocol.Event{}, err
		}
	}
	if err := h.enforce(entry, decision); err != nil {
		return protocol.Event{}, err
	}

	defer h.markBusy()()
	client, err := h.guest(ctx)
	if err != nil {
		return protocol.Event{}, err
	}
	e := h.newExecution(ctx, "", operation, timeout, approver)
	defer e.close()
	event := protocol.Event{Type: protocol.EventType(protocol.OpShell), Command: line}
	err = e.runCommand(client, guestclient.Command{
		Argv: command.Argv, Env: h.prepareGuest(ctx, client, command.Env, e.socket), Signals: command.Signals,
		Dir: cmp.Or(command.Dir, h.record().Workdir), User: user,
		Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
	}, &event)
	event.Timestamp, event.Success = store.Now(), err == nil && event.ExitCode == 0
	return event, h.explain(err)
}

package space

import (
	"context"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func (r *run) shell(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	event.Command = operation.Command
	dir, err := protocol.CleanPath(operation.Cwd)
	if err != nil {
		return err
	}
	grow := r.grower(ctx)
	stdout := newOutput(operation.ID, "stdout", r.observer.Output, grow)
	stderr := newOutput(operation.ID, "stderr", r.observer.Output, grow)
	command := guestclient.Command{
		Script: operation.Command, Dir: dir, Env: operation.Env, Stdout: stdout, Stderr: stderr, Timeout: r.space.timeoutOf(operation),
	}
	if operation.Stdin != "" {
		command.Stdin = strings.NewReader(operation.Stdin)
	}
	err = r.attend(ctx, operation).runCommand(ctx, r.guest, command, event)
	describeOutput(event, stdout, stderr)
	return err
}

// A Command is a program to run with no shell, and with its streams unaltered.
type Command struct {
	Argv           []string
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

// Exec runs a command in a space and records no run. The event has the exit
// code and flags, and no output. If ctx ends or a stream fails, the command is
// killed, and the event comes with that error.
func (s *Service) Exec(ctx context.Context, caller Caller, spaceID string, command Command) (protocol.Event, error) {
	line := shellrule.Join(command.Argv)
	switch {
	case len(command.Argv) == 0 || command.Argv[0] == "":
		return protocol.Event{}, protocol.Invalid("command", "is required, and must not be empty")
	case strings.ContainsRune(line, 0):
		return protocol.Event{}, protocol.Invalid("command", "holds a NUL character")
	case len(line) > protocol.MaxCommandBytes:
		return protocol.Event{}, protocol.Invalid("command", "is over the limit of %d MiB; pass the data on stdin", protocol.MaxCommandBytes>>20)
	case command.Timeout < 0:
		return protocol.Event{}, protocol.Invalid("timeout", "must not be negative")
	}
	if err := s.begin(); err != nil {
		return protocol.Event{}, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, spaceID)
	if err != nil {
		return protocol.Event{}, err
	}
	entry := protocol.AuditEntry{Action: "exec", Target: line}
	asOperation := protocol.Operation{Type: protocol.OpShell, ID: "exec", Command: line}
	timeout, decision := sp.policy().ExecTimeout(command.Timeout)
	if command.Typed && decision.Verdict == policy.Allow {
		decision = sp.policy().Terminal()
	}
	if err = refuse(decision); err == nil {
		judge := func() policy.Decision { return sp.policy().Argv(command.Argv, sp.callersEnv(nil)) }
		err = refuse(sp.settle(ctx, judge(), judge, asOperation, entry, command.Approve))
	}
	if sp.auditRequest(entry, err); err != nil {
		return protocol.Event{}, sp.explain(err)
	}
	defer sp.work()()
	client, err := sp.guest(ctx)
	if err != nil {
		return protocol.Event{}, err
	}
	event := protocol.Event{Type: protocol.EventType(protocol.OpShell), Command: line}
	err = sp.attend(ctx, "", asOperation, sp.askerOf(command.Approve)).runCommand(ctx, client, guestclient.Command{
		Argv: command.Argv, Timeout: timeout, Signals: command.Signals, Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
	}, &event)
	event.Timestamp, event.Success = store.Now(), err == nil && event.ExitCode == 0
	return event, sp.explain(err)
}

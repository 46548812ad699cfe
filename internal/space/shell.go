package space

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func (r *run) shell(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	event.Command = operation.Command
	dir, err := protocol.CleanPath(operation.Cwd)
	if err != nil {
		return err
	}
	stdout := newOutput(operation.ID, "stdout", r.observer.Output)
	stderr := newOutput(operation.ID, "stderr", r.observer.Output)
	r.space.furnish(ctx, r.guest)
	by := r.attend(ctx, operation)
	ctx, limit := by.limitTime(ctx, r.space.timeoutOf(operation))
	defer limit.release()
	command := guest.Command{
		Script: operation.Command, Dir: dir, Env: by.environment(operation.Env), Stdout: stdout, Stderr: stderr,
		Timeout: limit.inGuest,
	}
	if operation.Stdin != "" {
		command.Stdin = strings.NewReader(operation.Stdin)
	}
	blocked := r.space.gate.Watch()
	limit.start()
	exit, err := r.guest.Exec(ctx, command)
	if errors.Is(err, errTimeUp) {
		exit.Code, exit.TimedOut, err = codeTimedOut, true, nil
	}
	event.BlockedHosts = blocked()
	describeExit(event, exit)
	describeOutput(event, stdout, stderr)
	return err
}

func describeExit(event *protocol.Event, exit wire.Exit) {
	event.ExitCode, event.DurationMs = exit.Code, exit.Duration.Milliseconds()
	event.TimedOut, event.OutOfMemory, event.DiskFull = exit.TimedOut, exit.OutOfMemory, exit.DiskFull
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
	sp.furnish(ctx, client)
	by := sp.attend(ctx, "", asOperation, sp.askerOf(command.Approve))
	ctx, limit := by.limitTime(ctx, timeout)
	defer limit.release()
	blocked := sp.gate.Watch()
	limit.start()
	exit, err := client.Exec(ctx, guest.Command{
		Argv: command.Argv, Env: by.environment(nil), Timeout: limit.inGuest, Signals: command.Signals,
		Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr,
	})
	if errors.Is(err, errTimeUp) {
		exit.Code, exit.TimedOut, err = codeTimedOut, true, nil
	}
	event := protocol.Event{Type: protocol.EventType(protocol.OpShell), Timestamp: store.Now(), Command: line, Success: err == nil && exit.Code == 0}
	describeExit(&event, exit)
	event.BlockedHosts = blocked()
	return event, sp.explain(err)
}

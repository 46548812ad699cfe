package space

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// maxPendingSignals is how many signals a run holds for a command that has not taken them yet.
const maxPendingSignals = 8

// A Stdin is the writing end of the input of a shell operation with openStdin. Close ends the input.
// CloseWithError kills the command, so that it never takes part of its input for all of it.
type Stdin struct {
	*io.PipeWriter
	// Done is closed when the command has ended.
	Done <-chan struct{}
}

// openStdin returns a command's input, whose other end AttachStdin hands out until release is called.
func (r *run) openStdin(operation protocol.Operation) (_ io.Reader, release func()) {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	r.stdin <- Stdin{writer, done}
	runsInput := policy.RunsInput(commandLine(operation), r.space.callersEnv(operation.Env))
	return judgedInput{reader, r, operation, runsInput}, func() {
		select {
		case <-r.stdin: // nobody attached
		default:
		}
		_ = reader.Close()
		close(done)
	}
}

// judgedInput judges each piece anew, since the policy may have changed. A denial kills the command.
type judgedInput struct {
	io.Reader
	run       *run
	operation protocol.Operation
	runsInput bool
}

func (in judgedInput) Read(p []byte) (int, error) {
	n, err := in.Reader.Read(p)
	if n == 0 {
		return 0, err
	}
	if denied := in.run.space.policy().Input(in.runsInput).Err(); denied != nil {
		entry := in.run.auditEntry(in.operation)
		entry.Action = "input"
		in.run.space.auditDecision(entry, denied)
		// Not the Denial itself, whose event would say that the command never ran.
		return 0, errors.New("the policy no longer allows this command's input: " + denied.Error())
	}
	return n, err
}

// AttachStdin waits until the run starts a shell operation with openStdin, and returns its input, which only one
// caller gets. So no input is taken for a command that is denied or needs approval: that is a CONFLICT.
func (rs Runs) AttachStdin(ctx context.Context, spaceID, runID string) (Stdin, error) {
	for _, r := range rs.inFlight(spaceID, runID) {
		select {
		case stdin := <-r.stdin:
			r.space.auditDecision(protocol.AuditEntry{Action: "attach", RunID: r.id, KeyID: rs.caller.KeyID}, nil)
			return stdin, nil
		case <-ctx.Done():
			return Stdin{}, context.Cause(ctx)
		case <-r.done:
		}
	}
	return Stdin{}, rs.notRunning(ctx, spaceID, runID)
}

// Signal signals the process group of the run's shell operation: the one that is running, or else the next.
func (rs Runs) Signal(ctx context.Context, spaceID, runID, name string) (protocol.Run, error) {
	number, err := signalNumber(name)
	if err != nil {
		return protocol.Run{}, err
	}
	running := rs.inFlight(spaceID, runID)
	if len(running) == 0 {
		return protocol.Run{}, rs.notRunning(ctx, spaceID, runID)
	}
	select {
	case running[0].signals <- syscall.Signal(number):
		return rs.Get(ctx, spaceID, runID)
	default:
		return protocol.Run{}, protocol.Errorf(protocol.CodeConflict,
			"run %s has %d signals that no command has taken; to end it, cancel it", runID, maxPendingSignals)
	}
}

func (rs Runs) notRunning(ctx context.Context, spaceID, runID string) error {
	if _, err := rs.find(ctx, spaceID, runID); err != nil {
		return err
	}
	return protocol.Errorf(protocol.CodeConflict, "run %s has ended or waits for approval, so no command runs", runID)
}

package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

const signalTimeout = 5 * time.Second

// A relay sends a command's input and signals to its run. It ignores a CONFLICT, which
// means that the run has ended or waits for approval: the run's stream says which.
type relay struct {
	space   *remoteSpace
	command host.Command
	// ctx outlasts the caller's, so that a run is cancelled before its input is cut.
	ctx  context.Context
	stop context.CancelFunc
	// fail cancels the run.
	fail context.CancelCauseFunc

	runID    string
	attached atomic.Bool
}

func newRelay(ctx context.Context, space *remoteSpace, command host.Command, fail context.CancelCauseFunc) *relay {
	r := &relay{space: space, command: command, fail: fail}
	r.ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// started is called when the run starts, and each time that it is resumed.
func (r *relay) started(runID string) error {
	if r.runID == "" {
		r.runID = runID
		go r.sendSignals()
	}
	if r.command.Stdin != nil && !r.attached.Load() {
		go func() {
			if err := r.sendInput(r.command.Stdin); err != nil {
				r.fail(fmt.Errorf("send standard input: %w", err))
			}
		}()
	}
	return nil
}

// sendInput reads nothing until the server says that the command has started, so a command
// that waits for approval loses no input, and takes no keys that are meant for the question.
func (r *relay) sendInput(input io.Reader) error {
	socket, err := r.space.api.AttachRun(r.ctx, r.space.id, r.runID)
	if protocol.CodeOf(err) == protocol.CodeConflict {
		return nil
	}
	if err != nil {
		return err
	}
	r.attached.Store(true)
	context.AfterFunc(r.ctx, func() { _ = socket.Close() })
	// If a write fails, the command has ended or the server kills it, and the run's event says so.
	buffer := make([]byte, 128<<10)
	for {
		n, err := input.Read(buffer)
		if socket.Write(r.ctx, buffer[:n]) != nil {
			return nil //nolint:nilerr // see above
		}
		if errors.Is(err, io.EOF) {
			_ = socket.CloseInput(r.ctx)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// abandon ends the input of a command that someone else has approved, which would otherwise wait for it.
func (r *relay) abandon() {
	if r.command.Stdin != nil && !r.attached.Load() {
		_ = r.sendInput(strings.NewReader(""))
	}
}

// sendSignals cancels the run if a signal cannot be delivered, so that Ctrl-C always ends the wait.
func (r *relay) sendSignals() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case signal := <-r.command.Signals:
			name := unix.SignalName(signal) // this machine's numbers may not be Linux's
			ctx, cancel := context.WithTimeout(r.ctx, signalTimeout)
			_, err := r.space.api.SignalRun(ctx, r.space.id, r.runID, name)
			cancel()
			if err != nil && protocol.CodeOf(err) != protocol.CodeConflict {
				r.fail(fmt.Errorf("send %s: %w", name, err))
			}
		}
	}
}

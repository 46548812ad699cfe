package space

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The socket that a tool call comes by tells whose it is, with no need of a peer's credentials.
// A program can use another's, and gains only that the same key is asked in another run.
const (
	processSocket = wire.ModuleDir + "/process.sock"
	// socketsOfKind bounds those of commands, and those of kernels.
	socketsOfKind = 64
	// noTimeout is ten years, since a cell must have some timeout.
	noTimeout = 10 * 365 * 24 * time.Hour
)

var errTimeUp = errors.New("the operation's time is up")

// An execution is the host's side of a command or a cell that a caller waits for. It keeps the
// timeout, routes the program's requests for approval, and notes the hosts that it was kept from.
type execution struct {
	space              *space
	runID, operationID string
	// ctx ends with the execution.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// The guest keeps the timeout, unless the program may have to wait for someone's answer.
	// The host keeps it then, on a clock that stops meanwhile.
	guestTimeout, hostTimeout time.Duration
	clock                     *clock
	begun                     atomic.Bool
	blockedHosts              func() []string

	// socket takes the program's tool calls. It is empty in a space with no capabilities.
	socket   string
	approver approver
	// asking is held while a question is open.
	asking sync.Mutex
}

// newExecution returns one that must be closed. runID is empty outside a run, and a timeout of zero is none.
func (sp *space) newExecution(
	ctx context.Context, runID string, operation protocol.Operation, timeout time.Duration, approver approver,
) *execution {
	e := &execution{
		space: sp, runID: runID, operationID: operation.ID, approver: approver,
		guestTimeout: timeout, clock: &sp.clock, blockedHosts: sync.OnceValue(sp.gate.Watch()),
	}
	e.ctx, e.cancel = context.WithCancelCause(ctx)
	asksAboutHosts, hasTools := sp.service.rules.AskHost != nil, len(sp.grants()) > 0
	if timeout > 0 && (asksAboutHosts || hasTools) {
		e.guestTimeout, e.hostTimeout = noTimeout, timeout
	}
	if hasTools {
		if !asksAboutHosts {
			e.clock = new(clock) // so that its questions buy no other operation time
		}
		sp.executions.add(e, operation)
	}
	return e
}

// begin starts the timeout. A cell may be queued first, and the guest then says when it begins.
func (e *execution) begin() {
	if !e.begun.Swap(true) && e.hostTimeout > 0 {
		go func() {
			e.clock.sleep(e.ctx, e.hostTimeout)
			e.cancel(errTimeUp)
		}()
	}
}

// completeEvent adds what only the host knows. It returns the guest's error, unless that was the timeout.
func (e *execution) completeEvent(event *protocol.Event, err error) error {
	event.BlockedHosts = e.blockedHosts()
	if errors.Is(err, errTimeUp) {
		event.TimedOut = true
		return nil
	}
	return err
}

// close withdraws any open question, and returns once the approver will not be called again. It may be repeated.
func (e *execution) close() {
	e.cancel(nil)
	e.blockedHosts()
	e.asking.Lock()
	defer e.asking.Unlock()
	e.space.executions.remove(e)
}

// executions holds those of a space with capabilities, so that a tool call can find its own.
type executions struct {
	mu       sync.Mutex
	all      []*execution
	commands int
}

// add gives an execution its socket.
func (t *executions) add(e *execution, operation protocol.Operation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if operation.Type == protocol.OpCode { // a kernel keeps the environment of its first cell
		e.socket = kernelSocket(contextOf(operation))
	} else {
		e.socket = t.nextSocketLocked()
	}
	t.all = append(t.all, e)
}

func kernelSocket(context string) string {
	return fmt.Sprintf("%s/kernel-%d.sock", wire.ModuleDir, crc32.ChecksumIEEE([]byte(context))%socketsOfKind)
}

func (t *executions) nextSocketLocked() (socket string) {
	for range socketsOfKind {
		t.commands++
		socket = fmt.Sprintf("%s/command-%d.sock", wire.ModuleDir, t.commands%socketsOfKind)
		if !slices.ContainsFunc(t.all, func(e *execution) bool { return e.socket == socket }) {
			break
		}
	}
	return socket
}

func (t *executions) remove(e *execution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.all = slices.DeleteFunc(t.all, func(other *execution) bool { return other == e })
}

// at returns the execution that has a socket, or nil. Among a kernel's cells that is the
// one that has begun, or else the first, since its tool call can arrive before the guest reports that it has begun.
func (t *executions) at(socket string) (found *execution) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.all {
		if e.socket == socket && (found == nil || e.begun.Load()) {
			found = e
		}
	}
	return found
}

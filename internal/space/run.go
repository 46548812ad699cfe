package space

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// An Observer follows a run. Each function is optional. They are called one at
// a time, and never after the run's method has returned; a slow one slows the run.
type Observer struct {
	// Started gets the run once it is recorded, before any operation.
	Started func(protocol.Run)
	// Output gets all that commands print, in pieces that split no character.
	Output func(protocol.Output)
	// Event gets each event once it is recorded.
	Event func(protocol.Event)
	// Approve answers approvals at once. Without it, a run in a lasting
	// space waits for Resume, and elsewhere the operation is denied.
	Approve Approver
}

// A run is a run in flight.
type run struct {
	id       string
	space    *space
	guest    *guestclient.Client
	observer Observer
	cancel   context.CancelCauseFunc
	budget   eventBudget
	// answer, in a run that was resumed, is for its first remaining operation.
	answer *protocol.Approval
	// stdin holds the input of a command with openStdin until someone attaches.
	stdin   chan Stdin
	signals chan syscall.Signal
	// relay is used only in a space with capabilities.
	relay relay
	// writeUncertain is set once a write has failed that may have happened.
	writeUncertain bool

	// done is closed once the end is recorded. Only then may others read state and err.
	done  chan struct{}
	state protocol.Run
	err   error
}

func (sp *space) newRun(state protocol.Run, observer Observer) *run {
	r := &run{id: state.ID, space: sp, state: state, observer: observer, done: make(chan struct{})}
	r.stdin, r.signals = make(chan Stdin, 1), make(chan syscall.Signal, maxPendingSignals)
	r.budget.bytesLeft = protocol.MaxRunEventBytes - reservedForErrors
	return r
}

// Run runs a message's operations in the space. Cancelling ctx cancels the run. A run
// that has started is returned with a nil error however it ends, unless the store fails.
func (h Space) Run(ctx context.Context, message protocol.Message, observer Observer) (protocol.Run, error) {
	if err := message.Validate(); err != nil {
		return protocol.Run{}, err
	}
	done, err := h.admit()
	if err != nil {
		return protocol.Run{}, err
	}
	defer done()
	if err := checkTimeouts(h.policy(), message); err != nil {
		return protocol.Run{}, err
	}
	return h.startRun(ctx, "", message, observer)
}

func (sp *space) startRun(
	ctx context.Context, inputID string, message protocol.Message, observer Observer,
) (protocol.Run, error) {
	r := sp.newRun(protocol.Run{
		ID: store.NewID("run_"), SpaceID: sp.id, InputID: inputID, Status: protocol.RunRunning,
		ProtocolVersion: protocol.Version, Events: []protocol.Event{}, StartedAt: store.Now(),
	}, observer)
	message.Operations = withIDs(message.Operations)
	return r.start(ctx, message, func(ctx context.Context) error {
		err := sp.runHistory.StartRun(ctx, store.Run{Run: r.state, KeyID: sp.keyID, OwnerID: sp.service.ownerID})
		if err != nil {
			return fmt.Errorf("record a run of %s: %w", sp.id, err)
		}
		return nil
	})
}

// A recorder marks a new or a resumed run as running.
type recorder func(context.Context) error

// start returns when the run ends or must wait for Resume.
func (r *run) start(ctx context.Context, message protocol.Message, recordStart recorder) (protocol.Run, error) {
	if len(r.space.grants()) > 0 { // a tool call may have to wait in the middle of an operation
		return r.executeWithRelay(ctx, message, recordStart)
	}
	return r.execute(ctx, message, recordStart)
}

func (r *run) execute(ctx context.Context, message protocol.Message, recordStart recorder) (protocol.Run, error) {
	ctx, r.cancel = r.space.within(ctx)
	defer r.cancel(nil)
	ctx = r.budget.open(ctx, r.space.service.memory, r.space.keyID)
	defer r.budget.memory.Release()

	lastEvents := r.runAndRecord(ctx, message, recordStart)
	if errors.Is(r.err, store.ErrUnavailable) {
		r.abandonLater()
	}
	if r.err != nil {
		return protocol.Run{}, r.err
	}
	for _, each := range lastEvents {
		r.announce(each.Event)
	}
	return r.state, nil
}

// runAndRecord sets r.err, and returns the events that were recorded with the run's end. The run is recorded before any
// operation, and each event before the next. So after a crash one operation may have no event, and none is repeated.
func (r *run) runAndRecord(ctx context.Context, message protocol.Message, recordStart recorder) []encodedEvent {
	r.space.service.runs.add(r)
	defer r.space.service.runs.remove(r)
	defer r.space.markBusy()()
	r.guest, r.err = r.space.guest(ctx)
	if r.err == nil {
		r.err = recordStart(ctx)
	}
	if r.err != nil {
		return nil
	}
	if r.observer.Started != nil {
		r.observer.Started(r.state)
	}
	end := r.runOperations(ctx, message)
	r.err = r.recordEnd(ctx, end)
	return end.events
}

func (r *run) runOperations(ctx context.Context, message protocol.Message) ending {
	for i, operation := range message.Operations {
		later := len(message.Operations) - i - 1
		reserved := r.budget.memory.Size()
		event, err := r.runOperation(ctx, operation)
		if waiting, ok := errors.AsType[needsResume](err); ok {
			message.Operations = message.Operations[i:]
			return r.suspended(waiting.pending, message)
		}
		if event == nil {
			return r.interrupted(err)
		}
		next, fits := r.budget.add(*event)
		r.budget.charge(ctx, reserved, next)
		switch {
		case err != nil:
			return r.interrupted(err, next)
		case !fits:
			return failed(protocol.CategoryExecution, overflowMessage(operation.ID, later), next)
		case later == 0 || message.StopOnError && !event.Success:
			return ending{status: protocol.RunCompleted, events: []encodedEvent{next}}
		}
		if err := r.recordEvent(ctx, next); err != nil {
			return failed(protocol.CategorySystem,
				"the run could not be recorded, so its later operations did not run: "+err.Error(), next)
		}
		r.announce(next.Event)
	}
	return ending{status: protocol.RunCompleted}
}

func (r *run) announce(event protocol.Event) {
	if r.observer.Event != nil {
		r.observer.Event(event)
	}
}

// checkTimeouts refuses a whole message that asks for more time than it may have.
func checkTimeouts(rules *policy.Policy, message protocol.Message) error {
	limit := rules.MaxTimeout().Milliseconds()
	for i, operation := range message.Operations {
		if operation.Timeout > limit {
			refusal := protocol.Invalid(fmt.Sprintf("operations[%d].timeout", i),
				"must be at most %d ms (shell.maxTimeout), not %d; start a longer job in the background",
				limit, operation.Timeout)
			refusal.Details["maximum"] = limit
			return refusal
		}
	}
	return nil
}

// withIDs gives each operation that has no id one that no other has.
func withIDs(operations []protocol.Operation) []protocol.Operation {
	given := make(map[string]bool)
	for _, operation := range operations {
		given[operation.ID] = true
	}
	operations = slices.Clone(operations)
	for i := range operations {
		if operations[i].ID != "" {
			continue
		}
		id := "op_" + strconv.Itoa(i+1)
		for given[id] {
			id += "_"
		}
		operations[i].ID = id
	}
	return operations
}

package space

import (
	"cmp"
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

// RunOnce is Run in a fresh space that ends with the run. If there is a store,
// the run can be read and cancelled by its SpaceID.
func (s *Service) RunOnce(
	ctx context.Context, caller Caller, request protocol.OneShot, observer Observer,
) (protocol.Run, error) {
	if err := request.Validate(); err != nil {
		return protocol.Run{}, err
	}
	planned, err := s.plan(ctx, caller, "space.", *cmp.Or(request.Space, &protocol.SpaceOptions{}), oneShot)
	if err != nil {
		return protocol.Run{}, err
	}
	if err := checkTimeouts(planned.policy, request.Message); err != nil {
		return protocol.Run{}, err
	}
	done, err := s.admit()
	if err != nil {
		return protocol.Run{}, err
	}
	defer done()
	defer s.pool.DeferRefill()()
	sp, err := planned.fromPool(ctx)
	if err != nil {
		return protocol.Run{}, err
	}
	defer func() {
		releaseImage := s.images.Retain(sp.record().ImageID)
		sp.end(spaceEnded(sp.id, "ended with its run"))
		s.pool.Retire(func() {
			defer releaseImage()
			sp.close()
		})
	}()
	return sp.startRun(ctx, request.ID, request.Message, observer)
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
	r.budget.bytesLeft = protocol.MaxRunEventBytes - closingBytes
	return r
}

func (sp *space) startRun(
	ctx context.Context, inputID string, message protocol.Message, observer Observer,
) (protocol.Run, error) {
	r := sp.newRun(protocol.Run{
		ID: store.NewID("run_"), SpaceID: sp.id, InputID: inputID, Status: protocol.RunRunning,
		ProtocolVersion: protocol.Version, Events: []protocol.Event{}, StartedAt: store.Now(),
	}, observer)
	message.Operations = withIDs(message.Operations)
	return r.relayIfNeeded(ctx, func(ctx context.Context) (protocol.Run, error) {
		return r.execute(ctx, message, func(ctx context.Context) error {
			err := sp.runs.StartRun(ctx, store.Run{Run: r.state, KeyID: sp.keyID, OwnerID: sp.service.ownerID})
			if err != nil {
				return fmt.Errorf("record a run of %s: %w", sp.id, err)
			}
			return nil
		})
	})
}

// execute takes a new or a resumed run to its end, or to where it must wait. recordStart comes before any
// operation, and each event is recorded before the next operation, so no crash can hide or repeat one.
func (r *run) execute(
	ctx context.Context, message protocol.Message, recordStart func(context.Context) error,
) (protocol.Run, error) {
	ctx, r.cancel = r.space.within(ctx)
	defer r.cancel(nil)
	ctx = r.budget.open(ctx, r.space.service.memory, r.space.keyID)
	defer r.budget.memory.Release()

	var end ending
	r.track(func() {
		r.guest, r.err = r.space.guest(ctx)
		if r.err == nil {
			r.err = recordStart(ctx)
		}
		if r.err != nil {
			return
		}
		if r.observer.Started != nil {
			r.observer.Started(r.state)
		}
		end = r.runOperations(ctx, message)
		r.err = r.recordEnd(ctx, end)
	})
	if errors.Is(r.err, store.ErrUnavailable) {
		r.abandonLater()
	}
	if r.err != nil {
		return protocol.Run{}, r.err
	}
	for _, each := range end.events {
		r.announce(each.Event)
	}
	return r.state, nil
}

// track shows the run in the service's table and the space's status while body runs.
func (r *run) track(body func()) {
	r.space.service.runs.add(r)
	defer r.space.service.runs.remove(r)
	defer r.space.markBusy()()
	body()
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

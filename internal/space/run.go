package space

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/agent-spaces/spaces/internal/guest"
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
}

// Run carries out a message in a space. Cancelling ctx cancels the run. A run
// that has started is returned with a nil error however it ends, unless the
// store fails.
func (s *Service) Run(ctx context.Context, caller Caller, spaceID string, message protocol.Message, observer Observer) (protocol.Run, error) {
	if err := cmp.Or(message.Validate(), checkTimeouts(message)); err != nil {
		return protocol.Run{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Run{}, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, spaceID)
	if err != nil {
		return protocol.Run{}, err
	}
	return s.run(ctx, sp, "", message, observer)
}

// RunOnce is Run in a fresh space that ends with the run. If there is a store,
// the run can be read and cancelled by its SpaceID.
func (s *Service) RunOnce(ctx context.Context, caller Caller, request protocol.OneShot, observer Observer) (protocol.Run, error) {
	options := cmp.Or(request.Space, &protocol.SpaceOptions{})
	if err := cmp.Or(request.Validate(), checkTimeouts(request.Message), s.checkCeilings("space.limits", options.Limits)); err != nil {
		return protocol.Run{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Run{}, err
	}
	defer s.work.Done()
	defer s.pool.hold()()
	sp, err := s.open(ctx, caller, *options, oneShot)
	if err != nil {
		return protocol.Run{}, err
	}
	defer func() {
		s.forget(sp, spaceEnded(sp.id, "ended with its run"))
		s.pool.retire(func() {
			sp.mu.Lock()
			defer sp.mu.Unlock()
			s.releaseLocked(sp)
		})
	}()
	return s.run(ctx, sp, request.ID, request.Message, observer)
}

// A run is a run in flight.
type run struct {
	space    *space
	guest    *guest.Client
	store    *store.Store // nil if the run is not recorded
	observer Observer
	cancel   context.CancelCauseFunc
	// room is how many more bytes of events the run may have.
	room int

	// done is closed once the end is recorded. Only then may others read state and err.
	done  chan struct{}
	state protocol.Run
	err   error
}

func (s *Service) run(ctx context.Context, sp *space, inputID string, message protocol.Message, observer Observer) (protocol.Run, error) {
	ctx, cancel := sp.within(ctx)
	defer cancel(nil)
	r := &run{space: sp, observer: observer, cancel: cancel, room: protocol.MaxRunEventBytes - closingRoom, done: make(chan struct{})}
	r.state = protocol.Run{
		ID: store.NewID("run_"), SpaceID: sp.id, InputID: inputID, Status: protocol.RunRunning,
		ProtocolVersion: protocol.Version, Events: []protocol.Event{}, StartedAt: store.Now(),
	}
	if sp.kind != scratch {
		r.store = s.store
	}
	last := s.track(r, func() []entry {
		if r.err = r.start(ctx, s.options); r.err != nil {
			return nil
		}
		end := r.perform(ctx, message)
		r.finish(ctx, end)
		return end.entries
	})
	if r.err != nil {
		return protocol.Run{}, r.err
	}
	for _, each := range last {
		r.announce(each.event)
	}
	return r.state, nil
}

// track makes a run known, for CancelRun and Stats, while body carries it out.
func (s *Service) track(r *run, body func() []entry) []entry {
	id := r.state.ID
	r.space.busy.Add(1)
	s.mu.Lock()
	s.runs[id] = r
	s.mu.Unlock()
	defer func() {
		r.space.busy.Add(-1)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.runs, id)
		if r.state.CompletedAt != nil {
			s.finished[r.state.Status]++
		}
		close(r.done)
	}()
	return body()
}

// start records the run before any of it happens, so that no crash can hide an operation.
func (r *run) start(ctx context.Context, options Options) (err error) {
	if r.guest, err = r.space.guest(ctx); err != nil {
		return err
	}
	if r.store != nil {
		if err := r.store.StartRun(ctx, store.Run{Run: r.state, KeyID: r.space.keyID, OwnerID: options.Owner.ID}); err != nil {
			return fmt.Errorf("record a run of %s: %w", r.space.id, err)
		}
	}
	if r.observer.Started != nil {
		r.observer.Started(r.state)
	}
	return nil
}

// An ending is how a run ends, with the events that are still to be recorded.
// The last operation's event is among them, which saves a transaction.
type ending struct {
	status  protocol.RunStatus
	entries []entry
}

func (r *run) perform(ctx context.Context, message protocol.Message) ending {
	ids := operationIDs(message.Operations)
	for i, operation := range message.Operations {
		if ctx.Err() != nil {
			return r.interrupted(context.Cause(ctx))
		}
		operation.ID = ids[i]
		event, interruption := r.operate(ctx, operation)
		next, fits := r.admit(event)
		switch {
		case interruption != nil:
			return r.interrupted(interruption, next)
		case !fits:
			return failed(protocol.CategoryExecution, overflowMessage(operation.ID, len(ids)-i-1), next)
		case i == len(ids)-1 || message.StopOnError && !event.Success:
			return ending{protocol.RunCompleted, []entry{next}}
		}
		if r.store != nil {
			if err := r.store.AppendEvent(ctx, r.state.ID, next.encoded); err != nil {
				return failed(protocol.CategorySystem, "the run could not be recorded, so its later operations did not run: "+err.Error(), next)
			}
		}
		r.state.Events = append(r.state.Events, next.event)
		r.announce(next.event)
	}
	return ending{status: protocol.RunCompleted}
}

// operationIDs gives each operation its own id, or else one that no other has.
func operationIDs(operations []protocol.Operation) []string {
	given := make(map[string]bool)
	for _, operation := range operations {
		given[operation.ID] = true
	}
	ids := make([]string, len(operations))
	for i, operation := range operations {
		if ids[i] = operation.ID; ids[i] != "" {
			continue
		}
		for ids[i] = "op_" + strconv.Itoa(i+1); given[ids[i]]; {
			ids[i] += "_"
		}
	}
	return ids
}

// interrupted ends a run that was cut short. It is cancelled if someone chose
// that, and otherwise an error.
func (r *run) interrupted(cause error, entries ...entry) ending {
	switch {
	case errors.Is(cause, errShutdown):
		return failed(protocol.CategorySystem, "the service shut down during this run; operations without an event did not run", entries...)
	case errors.Is(cause, guest.ErrGone):
		return failed(protocol.CategorySystem, r.space.explain(cause).Error(), entries...)
	}
	return ending{protocol.RunCancelled, entries}
}

func failed(category protocol.ErrorCategory, message string, entries ...entry) ending {
	return ending{protocol.RunError, append(entries, encode(errorEvent(category, message)))}
}

func (r *run) finish(ctx context.Context, end ending) {
	r.state.Status, r.state.CompletedAt = end.status, new(store.Now())
	encoded := make([]json.RawMessage, len(end.entries))
	for i, each := range end.entries {
		r.state.Events, encoded[i] = append(r.state.Events, each.event), each.encoded
	}
	if r.store == nil {
		return
	}
	if err := r.store.FinishRun(ctx, r.state.ID, end.status, *r.state.CompletedAt, encoded...); err != nil {
		r.state.Status, r.err = protocol.RunError, fmt.Errorf("record the end of %s: %w", r.state.ID, err)
		// The events may be all that does not fit, and the run must not read as running.
		lost := encode(errorEvent(protocol.CategorySystem, "the run ended, but its last events could not be recorded"))
		_ = r.store.FinishRun(ctx, r.state.ID, protocol.RunError, *r.state.CompletedAt, lost.encoded)
	}
}

func (r *run) announce(event protocol.Event) {
	if r.observer.Event != nil {
		r.observer.Event(event)
	}
}

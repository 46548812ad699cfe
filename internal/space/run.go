package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/policy/quota"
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
	// Approve answers approvals on the spot. Without it, a run in a lasting
	// space stops and waits for Resume, and elsewhere the operation is denied.
	Approve Approver
}

// Run carries out a message in a space. Cancelling ctx cancels the run. A run
// that has started is returned with a nil error however it ends, unless the
// store fails.
func (s *Service) Run(ctx context.Context, caller Caller, spaceID string, message protocol.Message, observer Observer) (protocol.Run, error) {
	if err := message.Validate(); err != nil {
		return protocol.Run{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Run{}, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, spaceID)
	if err == nil {
		err = checkTimeouts(sp.policy(), message)
	}
	if err != nil {
		return protocol.Run{}, err
	}
	return s.run(ctx, sp, "", message, observer)
}

// RunOnce is Run in a fresh space that ends with the run. If there is a store,
// the run can be read and cancelled by its SpaceID.
func (s *Service) RunOnce(ctx context.Context, caller Caller, request protocol.OneShot, observer Observer) (protocol.Run, error) {
	options := cmp.Or(request.Space, &protocol.SpaceOptions{})
	if err := cmp.Or(request.Validate(), s.checkCeilings("space.limits", options.Limits), s.admitGrants(ctx, "space.", caller, options.Capabilities)); err != nil {
		return protocol.Run{}, err
	}
	rules, err := s.admitPolicy("space.", *options)
	if err == nil {
		err = checkTimeouts(rules, request.Message)
	}
	if err != nil {
		return protocol.Run{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Run{}, err
	}
	defer s.work.Done()
	defer s.pool.hold()()
	sp, err := s.open(ctx, caller, *options, rules, oneShot)
	if err != nil {
		return protocol.Run{}, err
	}
	defer func() {
		imageID := sp.record.Load().ImageID
		s.images.hold(imageID)
		s.forget(sp, spaceEnded(sp.id, "ended with its run"))
		s.pool.retire(func() {
			defer s.images.release(imageID)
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
	guest    *guestclient.Client
	store    *store.Store // nil if the run is not recorded
	observer Observer
	cancel   context.CancelCauseFunc
	// room is how many more bytes of events the run may have.
	room int
	// hold counts the run's output and events, and cost is what its events come to.
	hold *quota.Reservation
	cost atomic.Int64
	// answer, in a run that was resumed, is for its first remaining operation.
	answer *protocol.Approval
	// unsure is set once a write has failed that may have happened.
	unsure bool
	// relay is used only in a space with capabilities.
	relay relay

	// done is closed once the end is recorded. Only then may others read state and err.
	done  chan struct{}
	state protocol.Run
	err   error
}

func (s *Service) newRun(sp *space, state protocol.Run, observer Observer) *run {
	r := &run{space: sp, state: state, observer: observer, room: protocol.MaxRunEventBytes - closingRoom, done: make(chan struct{})}
	if sp.kind != scratch {
		r.store = s.store
	}
	return r
}

func (s *Service) run(ctx context.Context, sp *space, inputID string, message protocol.Message, observer Observer) (protocol.Run, error) {
	r := s.newRun(sp, protocol.Run{
		ID: store.NewID("run_"), SpaceID: sp.id, InputID: inputID, Status: protocol.RunRunning,
		ProtocolVersion: protocol.Version, Events: []protocol.Event{}, StartedAt: store.Now(),
	}, observer)
	message.Operations = withIDs(message.Operations)
	return s.carryOut(ctx, r, message, func() error {
		if r.store == nil {
			return nil
		}
		if err := r.store.StartRun(ctx, store.Run{Run: r.state, KeyID: sp.keyID, OwnerID: s.options.Owner.ID}); err != nil {
			return fmt.Errorf("record a run of %s: %w", sp.id, err)
		}
		return nil
	})
}

// withIDs gives each operation that has no id one that no other has.
func withIDs(operations []protocol.Operation) []protocol.Operation {
	given := make(map[string]bool)
	for _, operation := range operations {
		given[operation.ID] = true
	}
	operations = slices.Clone(operations)
	for i := range operations {
		if id := &operations[i].ID; *id == "" {
			for *id = "op_" + strconv.Itoa(i+1); given[*id]; {
				*id += "_"
			}
		}
	}
	return operations
}

// carryOut performs a message until it ends or must wait. claim records the
// run as running before any of it happens, so that no crash can hide an operation.
func (s *Service) carryOut(ctx context.Context, r *run, message protocol.Message, claim func() error) (protocol.Run, error) {
	if len(r.space.grants()) == 0 {
		return s.carryThrough(ctx, r, message, claim)
	}
	return s.relayed(ctx, r, func(ctx context.Context) (protocol.Run, error) { return s.carryThrough(ctx, r, message, claim) })
}

func (s *Service) carryThrough(ctx context.Context, r *run, message protocol.Message, claim func() error) (protocol.Run, error) {
	ctx, r.cancel = r.space.within(ctx)
	defer r.cancel(nil)
	// A request needs the events until it has sent them, and a run that waits in flight outlives its request.
	if r.hold = quota.ReservationFrom(ctx); !r.hold.Retain() {
		r.hold = s.options.Memory.Open(r.space.keyID, quota.Events)
		ctx = quota.WithReservation(ctx, r.hold)
	}
	defer r.hold.Release()
	var end ending
	s.track(r, func() {
		if r.guest, r.err = r.space.guest(ctx); r.err != nil {
			return
		}
		if r.err = claim(); r.err != nil {
			return
		}
		if r.observer.Started != nil {
			r.observer.Started(r.state)
		}
		end = r.perform(ctx, message)
		r.finish(ctx, end)
	})
	if errors.Is(r.err, store.ErrUnavailable) {
		s.disown(r)
	}
	if r.err != nil {
		return protocol.Run{}, r.err
	}
	for _, each := range end.entries {
		r.announce(each.event)
	}
	return r.state, nil
}

// track makes a run known, for CancelRun and Stats, while body carries it out.
func (s *Service) track(r *run, body func()) {
	done := r.space.work()
	s.mu.Lock()
	s.runs[r] = r.state.ID
	s.mu.Unlock()
	defer func() {
		done()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.runs, r)
		if r.state.CompletedAt != nil {
			s.finished[r.state.Status]++
		}
		close(r.done)
	}()
	body()
}

// runsWhere returns the runs in flight that match. Answers that race for one
// approval are in flight together, under one id.
func (s *Service) runsWhere(match func(sp *space, runID string) bool) (found []*run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r, id := range s.runs {
		if match(r.space, id) {
			found = append(found, r)
		}
	}
	return found
}

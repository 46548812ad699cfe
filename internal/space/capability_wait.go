package space

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// A relay passes a run from caller to caller. A call of a tool asks for
// approval in the middle of an operation, so unlike a run that waits between
// operations, this one stays in flight after its method has returned.
type relay struct {
	question atomic.Pointer[question]

	// mu is held while a caller is told something, and while a question is open.
	// Output then waits for the caller who answers.
	mu sync.Mutex
	// leg is nil while nobody follows the run.
	leg *leg
}

// A leg is one caller's part of a run, until that ends or comes to wait.
type leg struct {
	observer Observer
	// done is closed once state and err are set.
	done  chan struct{}
	state protocol.Run
	err   error
}

// A question is a call that waits for Resume.
type question struct {
	id      string
	replies chan reply
	closed  chan struct{}
}

type reply struct {
	answer protocol.Approval
	keyID  string
	leg    *leg
}

func newLeg(observer Observer) *leg { return &leg{observer: observer, done: make(chan struct{})} }

func (l *leg) end(state protocol.Run, err error) {
	l.state, l.err = state, err
	close(l.done)
}

// await cancels the run if ctx ends first.
func (l *leg) await(ctx context.Context, cancel context.CancelCauseFunc) (protocol.Run, error) {
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	<-l.done
	return l.state, l.err
}

// forward returns a function that calls the present caller's.
func forward[T any](to *relay, choose func(Observer) func(T)) func(T) {
	return func(value T) {
		to.mu.Lock()
		defer to.mu.Unlock()
		if to.leg != nil && choose(to.leg.observer) != nil {
			choose(to.leg.observer)(value)
		}
	}
}

// relayed carries a run out in the background, and returns when it ends or comes to wait.
func (s *Service) relayed(ctx context.Context, r *run, carryOut func(context.Context) (protocol.Run, error)) (protocol.Run, error) {
	first := newLeg(r.observer)
	r.relay.leg = first
	r.observer = Observer{
		Started: forward(&r.relay, func(o Observer) func(protocol.Run) { return o.Started }),
		Output:  forward(&r.relay, func(o Observer) func(protocol.Output) { return o.Output }),
		Event:   forward(&r.relay, func(o Observer) func(protocol.Event) { return o.Event }),
		Approve: r.observer.Approve,
	}
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	s.work.Go(func() {
		defer cancel(nil)
		state, err := carryOut(life)
		if r.relay.leg != nil {
			r.relay.leg.end(state, err)
		}
	})
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	return first.await(ctx, cancel)
}

// attend returns the attendant of one of the run's operations.
func (r *run) attend(ctx context.Context, operation protocol.Operation) *attendant {
	var ask asker
	if r.observer.Approve != nil {
		ask = r.space.askerOf(func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
			r.relay.mu.Lock()
			defer r.relay.mu.Unlock()
			return r.observer.Approve(ctx, pending)
		})
	} else if r.space.kind == lasting {
		ask = r.waitInFlight
	}
	return r.space.attend(ctx, r.state.ID, operation, ask)
}

// waitInFlight leaves the run awaiting approval until Resume answers, or ctx ends.
// The run's own goroutine is inside an operation meanwhile, and leaves its state alone.
func (r *run) waitInFlight(ctx context.Context, pending protocol.PendingApproval) (none protocol.Approval, keyID string, err error) {
	r.relay.mu.Lock()
	defer r.relay.mu.Unlock()
	q := &question{id: pending.OperationID, replies: make(chan reply), closed: make(chan struct{})}
	r.relay.question.Store(q)
	defer close(q.closed)
	if err := r.suspendInFlight(ctx, pending); err != nil {
		return none, "", err
	}

	s := r.space.service
	var given reply
	select {
	case given = <-q.replies:
	case <-ctx.Done():
		err = errors.New("the call or its operation ended")
	case <-s.leaving:
		err = errShutdown
	}
	if failure := r.store.CancelWait(ctx, r.state.ID, s.options.Owner.ID); failure != nil && err == nil {
		err = fmt.Errorf("the answer could not be recorded: %w", failure)
	}
	if r.relay.leg = given.leg; given.leg != nil && given.leg.observer.Started != nil {
		given.leg.observer.Started(r.state)
	}
	return given.answer, given.keyID, err
}

// suspendInFlight records the question, and sends the present caller away with it.
func (r *run) suspendInFlight(ctx context.Context, pending protocol.PendingApproval) error {
	asking := encode(approvalEvent(pending))
	if len(asking.encoded) > r.room {
		return fmt.Errorf("the question does not fit in the run's %d MiB of events", protocol.MaxRunEventBytes>>20)
	}
	waiting := r.state
	waiting.Status, waiting.PendingApproval = protocol.RunAwaitingApproval, &pending
	if err := r.store.SuspendRun(ctx, waiting, protocol.Message{}, asking.encoded); err != nil {
		return fmt.Errorf("the question could not be recorded: %w", err)
	}
	r.room -= len(asking.encoded)
	r.state.Events = append(r.state.Events, asking.event)
	if leaving := r.relay.leg; leaving != nil {
		if leaving.observer.Event != nil {
			leaving.observer.Event(asking.event)
		}
		waiting.Events = slices.Clone(r.state.Events)
		leaving.end(waiting, nil)
	}
	r.relay.leg = nil
	return nil
}

// resumeInFlight is Resume for a run whose call of a tool waits.
func (s *Service) resumeInFlight(ctx context.Context, caller Caller, runID string, answer protocol.Approval, observer Observer) (protocol.Run, error) {
	for _, r := range s.runsWhere(func(_ *space, id string) bool { return id == runID }) {
		if q := r.relay.question.Load(); q != nil && q.id == answer.OperationID {
			next := newLeg(observer)
			select {
			case q.replies <- reply{answer, caller.KeyID, next}:
				return next.await(ctx, r.cancel)
			case <-q.closed:
			}
		}
	}
	return protocol.Run{}, explainAnswer(store.ErrNotFound, runID, answer)
}

// abandonWaits ends the runs whose calls were waiting when their process died.
func (s *Service) abandonWaits(ctx context.Context) error {
	waiting, err := s.store.RunsWaitingInFlight(ctx)
	for _, record := range waiting {
		if err == nil && !s.ownerAlive(record.OwnerID) {
			err = s.store.CancelWait(ctx, record.ID, record.OwnerID) // it is then a dead owner's running run
		}
		if errors.Is(err, store.ErrNotFound) { // another process came first
			err = nil
		}
	}
	return err
}

package space

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/protocol"
)

// A relay passes a run from caller to caller. A tool call asks for approval in the
// middle of an operation, so the run must stay in flight after its method has returned.
type relay struct {
	waiting atomic.Pointer[waitingCall]

	// mu is held while a caller is told something, and while a question is open.
	// Output then waits for the caller who answers.
	mu sync.Mutex
	// listener is nil while nobody follows the run.
	listener *listener
}

// A listener is a caller who follows a run, until that ends or comes to wait.
type listener struct {
	observer Observer
	// done is closed once state and err are set.
	done  chan struct{}
	state protocol.Run
	err   error
}

func newListener(observer Observer) *listener {
	return &listener{observer: observer, done: make(chan struct{})}
}

func (l *listener) end(state protocol.Run, err error) {
	l.state, l.err = state, err
	close(l.done)
}

// await cancels the run if ctx ends first.
func (l *listener) await(ctx context.Context, cancel context.CancelCauseFunc) (protocol.Run, error) {
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	<-l.done
	return l.state, l.err
}

// forward returns a function that calls the present listener's.
func forward[T any](to *relay, choose func(Observer) func(T)) func(T) {
	return func(value T) {
		to.mu.Lock()
		defer to.mu.Unlock()
		if to.listener != nil && choose(to.listener.observer) != nil {
			choose(to.listener.observer)(value)
		}
	}
}

// executeWithRelay calls execute in the background, and returns when the run ends or comes to wait.
func (r *run) executeWithRelay(
	ctx context.Context, message protocol.Message, recordStart recorder,
) (protocol.Run, error) {
	first := newListener(r.observer)
	r.relay.listener = first
	r.observer = Observer{
		Started: forward(&r.relay, func(o Observer) func(protocol.Run) { return o.Started }),
		Output:  forward(&r.relay, func(o Observer) func(protocol.Output) { return o.Output }),
		Event:   forward(&r.relay, func(o Observer) func(protocol.Event) { return o.Event }),
	}
	if approve := first.observer.Approve; approve != nil {
		r.observer.Approve = func(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
			r.relay.mu.Lock()
			defer r.relay.mu.Unlock()
			return approve(ctx, pending)
		}
	}
	life, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	r.space.service.calls.Go(func() {
		defer cancel(nil)
		state, err := r.execute(life, message, recordStart)
		if r.relay.listener != nil {
			r.relay.listener.end(state, err)
		}
	})
	if ctx.Err() != nil {
		cancel(context.Cause(ctx))
	}
	return first.await(ctx, cancel)
}

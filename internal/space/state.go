package space

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
)

// A state is what a live space's sandbox is doing.
//
// A space is either settled, or in the middle of a change. The goroutine that enters a change
// has the sandbox to itself until it settles, and holds no lock meanwhile. Others wait for that
// on a channel, and can give up. To interrupt a change, end the space's life.
//
// The order is: a change, then space.recordMu, then lifecycle.mu or the lock of one of the service's tables.
type state int

const (
	// The settled states.

	paused       state = iota // there is no sandbox
	running                   // the guest is connected
	frozen                    // the guest is connected, and keeps the processes stopped
	disconnected              // the connection has ended, or is another process's; the sandbox may still run
	closed                    // the space is destroyed, or the service has closed

	// The changes.

	starting     // a use needs the guest, and any frozen processes to go on
	stopping     // a pause
	freezing     // a pause that keeps processes
	snapshotting // the sandbox of a paused space starts for it, and stops again
	updating     // new limits, policy or keeping of files, which may take a restart; or a handover
	reconciling  // the backend is asked what has become of the sandbox
	closing
)

// transitions lists where each state may lead. A change that fails settles in whichever state is true by then.
var transitions = map[state][]state{
	paused:       {starting, snapshotting, updating, reconciling, closing},
	running:      {disconnected, stopping, freezing, snapshotting, updating, reconciling, closing},
	frozen:       {disconnected, starting, stopping, snapshotting, updating, reconciling, closing},
	disconnected: {starting, stopping, freezing, snapshotting, updating, reconciling, closing},
	closed:       {},

	starting:     {running, disconnected, paused},
	stopping:     {paused, running, frozen, disconnected},
	freezing:     {frozen, running, paused, disconnected},
	snapshotting: {running, frozen, paused, disconnected},
	updating:     {running, frozen, paused, disconnected},
	reconciling:  {running, frozen, paused, disconnected},
	closing:      {closed},
}

// errNoTransition means that a change has nothing to do, as a start has for a running space.
var errNoTransition = errors.New("the space is in no state for that change")

// A lifecycle is a space's state, with what its changes work on.
type lifecycle struct {
	// mu is never held over I/O.
	mu    sync.Mutex
	state state
	// settled is nil unless a change is in progress, and is closed at its end.
	settled chan struct{}

	// These belong to the change in progress. Others may read box under mu while there is none.
	box sandbox.Sandbox
	// hasFiles is set once the backend is known to keep the space's files.
	hasFiles bool
	// leasedAwake is what the space's lease says.
	leasedAwake bool
	// awake says that a sandbox is believed to run. Anyone may read it.
	awake atomic.Bool
	// pause is the call that keeps the sandbox frozen, or nil. Anyone may read it.
	pause atomic.Pointer[guestclient.Pause]
}

// moveLocked reports whether the table allows a transition, and then makes it.
func (l *lifecycle) moveLocked(to state) bool {
	allowed := slices.Contains(transitions[l.state], to)
	if allowed {
		l.state = to
	}
	return allowed
}

// currentLocked notices that a guest has gone.
func (l *lifecycle) currentLocked() state {
	if (l.state == running || l.state == frozen) && !sandbox.Connected(l.box) {
		l.moveLocked(disconnected)
	}
	return l.state
}

// current does not wait for a change.
func (l *lifecycle) current() state {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.currentLocked()
}

// lockSettled waits until no change is in progress. Unless ctx ends first, it returns with mu held.
func (l *lifecycle) lockSettled(ctx context.Context) error {
	for {
		l.mu.Lock()
		l.currentLocked()
		settled := l.settled
		if settled == nil {
			return nil
		}
		l.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// enter begins a change, which the caller must settle unless there is an error. With errNoTransition
// it still returns the sandbox, if any. Once the space's life has ended, it can only close.
func (sp *space) enter(ctx context.Context, change state) (sandbox.Sandbox, error) {
	if err := sp.lockSettled(ctx); err != nil {
		return nil, err
	}
	defer sp.mu.Unlock()
	if err := context.Cause(sp.life); err != nil && change != closing {
		return nil, err
	}
	if !sp.moveLocked(change) {
		return sp.box, errNoTransition
	}
	sp.settled = make(chan struct{})
	return sp.box, nil
}

// settle ends the change in progress.
func (l *lifecycle) settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	to := paused
	switch {
	case l.state == closing:
		to = closed
	case l.box != nil && l.pause.Load() != nil:
		to = frozen
	case l.box != nil:
		to = running
	case l.awake.Load():
		to = disconnected
	}
	if !l.moveLocked(to) {
		panic(fmt.Sprintf("space: no transition from state %d to %d", l.state, to))
	}
	close(l.settled)
	l.settled = nil
}

// runningGuest waits for any change, and returns nil unless the space is then running. It starts nothing.
func (l *lifecycle) runningGuest(ctx context.Context) (*guestclient.Client, error) {
	return l.guestIn(ctx, running)
}

// connectedGuest is runningGuest for a call that a frozen space's guest answers too, since it needs no process.
func (l *lifecycle) connectedGuest(ctx context.Context) (*guestclient.Client, error) {
	return l.guestIn(ctx, running, frozen)
}

func (l *lifecycle) guestIn(ctx context.Context, states ...state) (*guestclient.Client, error) {
	if err := l.lockSettled(ctx); err != nil {
		return nil, err
	}
	defer l.mu.Unlock()
	if !slices.Contains(states, l.state) {
		return nil, nil
	}
	return l.box.Guest(), nil
}

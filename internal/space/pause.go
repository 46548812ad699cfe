package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/protocol"
)

// idleCheckTimeout bounds how long a guest can hold up the question whether it is idle.
const idleCheckTimeout = 5 * time.Second

// Pause ends the space's processes and stops its sandbox until its next use. It may be repeated.
func (h Space) Pause(ctx context.Context) (protocol.Space, error) {
	done, err := h.admitLasting()
	if err != nil {
		return protocol.Space{}, err
	}
	defer done()
	if err := h.checkCanStop("a pause"); err != nil {
		return protocol.Space{}, err
	}
	_, err = h.enter(ctx, stopping)
	if errors.Is(err, errNoTransition) { // it is paused
		return h.Info(), h.checkUnused()
	}
	if err != nil {
		return protocol.Space{}, err
	}
	defer h.settle()
	if h.inCluster() && h.awake.Load() { // it may run with no connection
		if err := h.wake(ctx); err != nil {
			return protocol.Space{}, err
		}
	}
	if err := h.checkUnused(); err != nil {
		return protocol.Space{}, err
	}
	if err := h.recordLostInstalls(ctx); err != nil {
		return protocol.Space{}, err
	}
	err = h.stop()
	return h.Info(), err
}

// admitLasting is admit for what only a recorded space can do.
func (sp *space) admitLasting() (done func(), err error) {
	if !sp.kind.recorded {
		return nil, protocol.Errorf(protocol.CodeConflict,
			"space %s is temporary, so nothing of it can be kept; create a space for that", sp.id)
	}
	return sp.admit()
}

func (sp *space) checkUnused() error {
	if sp.inUse() {
		return protocol.Errorf(protocol.CodeConflict,
			"space %s has a run or a transfer in progress; wait for it or cancel it", sp.id)
	}
	return nil
}

// checkCanStop refuses what would stop a sandbox that its files end with.
func (sp *space) checkCanStop(what string) error {
	if traits := sp.service.traits; traits.Ephemeral {
		return protocol.Errorf(protocol.CodeNotSupported,
			"%s is not supported here, since %s", what, traits.WhyEphemeral)
	}
	return nil
}

// losesInstalls reports whether a stop would undo what the space has changed in its image.
func (sp *space) losesInstalls() bool {
	return sp.service.traits.RootStopLoss != "" && sp.record().Sudo
}

// recordLostInstalls comes, within a change, before a stop that a caller has asked for.
func (sp *space) recordLostInstalls(ctx context.Context) error {
	if !sp.losesInstalls() || !sandbox.Connected(sp.box) {
		return nil
	}
	return sp.recordInterruption(ctx, sp.service.traits.RootStopLoss, false)
}

// pauseIdle pauses the spaces that nobody has used lately, and that have no process.
func pauseIdle(spaces []*space) error {
	return parallel.Each(filter(spaces, (*space).isIdle), (*space).pauseIfIdle)
}

func (sp *space) isIdle() bool {
	return sp.kind.recorded && !sp.losesInstalls() && sp.awake.Load() && !sp.inUse() && !sp.ports.inUse() &&
		time.Since(*sp.idleSince.Load()) >= sp.service.timeouts.IdleSleep
}

func (sp *space) pauseIfIdle() error {
	client, _ := sp.runningGuest(sp.life) // if the space has ended, so does enter
	if !sp.isIdle() {
		return nil
	}
	// The guest is asked outside a change, so that a slow one holds up no caller. Any use meanwhile shows below.
	since := sp.idleSince.Load()
	if client != nil {
		ctx, cancel := context.WithTimeout(sp.life, idleCheckTimeout)
		defer cancel()
		// The last process may have ended just now, and its output must last a whole period.
		busy, err := client.Busy(ctx)
		wasBusy := sp.hadProcess.Swap(busy)
		if wasBusy || busy || err != nil {
			sp.resetIdle()
			return nil
		}
	}
	if _, err := sp.enter(sp.life, stopping); err != nil {
		return nil //nolint:nilerr // it is paused, or has ended
	}
	defer sp.settle()
	if !sp.isIdle() || sp.idleSince.Load() != since || sp.service.checkHealthy() != nil {
		return nil
	}
	if sp.inCluster() && !sandbox.Connected(sp.box) { // it may have processes, and reconcile will connect to it
		return nil
	}
	return sp.stop()
}

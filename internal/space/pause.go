package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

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
	if err := h.prepareToPause(ctx); err != nil {
		return protocol.Space{}, err
	}
	if err := h.recordLostInstalls(ctx); err != nil {
		return protocol.Space{}, err
	}
	err = h.stop()
	return h.Info(), err
}

// prepareToPause comes first in the change for either kind of pause.
func (sp *space) prepareToPause(ctx context.Context) error {
	if sp.inCluster() && sp.awake.Load() { // it may run with no connection
		if err := sp.wake(ctx); err != nil {
			return err
		}
	}
	return sp.checkUnused()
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

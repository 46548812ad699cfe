package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A frozen space keeps its sandbox, whose guest holds the processes stopped for as long as one call lasts. So
// nothing stays frozen once its server has gone. The record says that the space was frozen, for the lists of
// other replicas, and so that the next server to connect freezes it again.

// Freeze is a pause that keeps the space's processes, which go on at its next use. A paused space stays as it is.
func (h Space) Freeze(ctx context.Context) (protocol.Space, error) {
	done, err := h.admitLasting()
	if err != nil {
		return protocol.Space{}, err
	}
	defer done()
	_, err = h.enter(ctx, freezing)
	if errors.Is(err, errNoTransition) {
		return h.Info(), h.checkUnused()
	}
	if err != nil {
		return protocol.Space{}, err
	}
	defer h.settle()
	if err := h.prepareToPause(ctx); err != nil {
		return protocol.Space{}, err
	}
	if sandbox.Connected(h.box) {
		err = h.explain(h.freeze())
	} else {
		err = h.stop() // its processes went with its guest
	}
	return h.Info(), err
}

// isFrozen does not wait for a change.
func (sp *space) isFrozen() bool { return sp.pause.Load().Holds() }

// wakeIfFrozen is for a use that already has its way to the guest, and that a paused space would not serve.
func (sp *space) wakeIfFrozen(ctx context.Context) error {
	if !sp.isFrozen() {
		return nil
	}
	defer sp.markUsed()()
	_, err := sp.guest(ctx)
	return err
}

// stopLongFrozen frees the memory of the spaces that have been frozen for too long.
func stopLongFrozen(spaces []*space) error {
	due := func(sp *space) bool {
		return sp.isFrozen() && sp.mayStopUnasked() && sp.unusedFor(sp.service.timeouts.KeepFrozen)
	}
	return parallel.Each(filter(spaces, due), func(sp *space) error {
		if _, err := sp.enter(sp.life, stopping); err != nil {
			return nil //nolint:nilerr // it is paused, or has ended
		}
		defer sp.settle()
		if !due(sp) {
			return nil
		}
		err := sp.recordInterruption(sp.life,
			"it was frozen for longer than --keep-frozen, so its processes were ended", false)
		return errors.Join(err, sp.stop())
	})
}

// The rest of this file is for the change in progress.

// freeze needs a connected guest.
func (sp *space) freeze() error {
	pause, err := sp.box.Guest().Pause(sp.life)
	if err != nil {
		return err
	}
	sp.resetIdle()
	sp.setPause(pause)
	return nil
}

// thaw lets any frozen processes go on, and reports whether the guest has had to end them instead.
// It cannot fail: a guest that does not answer is disconnected.
func (sp *space) thaw() (ended bool) {
	pause := sp.pause.Load()
	if pause == nil {
		return false
	}
	err := pause.Resume()
	sp.resetIdle()
	sp.setPause(nil)
	if ended = wire.HasReason(err, wire.Ended); ended {
		_ = sp.recordInterruption(sp.life, err.Error(), false) // the next cell tells of it too
	}
	return ended
}

func (sp *space) setPause(pause *guestclient.Pause) {
	sp.pause.Store(pause)
	isFrozen := pause != nil
	if sp.record().Frozen == isFrozen || sp.life.Err() != nil {
		return
	}
	// Like a wake, this must work on a full disk. A stale record at worst freezes a space after a restart.
	_ = sp.editRecord(func(next *settings) error {
		next.record.Frozen = isFrozen
		if err := sp.recordHistory.SetFrozen(sp.life, sp.id, isFrozen); err != nil {
			sp.service.log.Error("cannot record whether a space is frozen", "space", sp.id, "error", err)
		}
		return nil
	})
}

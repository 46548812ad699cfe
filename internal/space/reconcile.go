package space

import (
	"context"
	"fmt"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// reconcile finds out what has become of the spaces that were taken over or have
// lost their connection or their freeze, and connects again to those that still run.
func reconcile(spaces []*space) error {
	due := filter(spaces, func(sp *space) bool {
		return sp.kind.recorded &&
			(sp.needsReconcile.Swap(false) || sp.inCluster() && sp.lostConnection() || sp.pauseEnded())
	})
	return parallel.Each(due, (*space).reconcile)
}

// lostConnection is false during a change, which sees to that itself.
func (l *lifecycle) lostConnection() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.currentLocked() == disconnected && l.box != nil
}

// pauseEnded reports whether the guest or its connection has ended a freeze.
func (l *lifecycle) pauseEnded() bool {
	pause := l.pause.Load()
	return pause != nil && !pause.Holds()
}

func (sp *space) reconcile() error {
	if _, err := sp.enter(sp.life, reconciling); err != nil {
		return nil //nolint:nilerr // the space has ended
	}
	defer sp.settle()
	defer sp.publishAwake()
	if sandbox.Connected(sp.box) {
		if sp.pauseEnded() && sp.thaw() && sp.mayStopUnasked() {
			return sp.stop()
		}
		return nil
	}
	sp.pause.Store(nil)
	wasFrozen := sp.record().Frozen
	isRunning, err := sp.inspect(sp.life)
	if err != nil {
		sp.needsReconcile.Store(true)
	} else if isRunning {
		err = sp.connect(sp.life)
		sp.needsReconcile.Store(err != nil && sp.service.checkHealthy() != nil)
		if err == nil && wasFrozen {
			err = sp.freeze()
		}
	}
	if err != nil && sp.life.Err() == nil {
		return fmt.Errorf("space %s: %w", sp.id, err)
	}
	return nil
}

// inspect, within a change, asks the backend about a sandbox that has no connection, and records it if a cluster
// took the sandbox away. A space whose files went with it is destroyed, so that new, empty ones cannot pass for them.
func (sp *space) inspect(ctx context.Context) (isRunning bool, err error) {
	if err := sp.service.checkHealthy(); err != nil {
		return false, err
	}
	status, err := sp.service.backend.Inspect(ctx, sp.id)
	if err != nil || status.Running {
		return status.Running, err
	}
	if status.FilesLost || sp.awake.Load() && status.Reason != "" {
		if err := sp.recordInterruption(ctx, status.Reason, status.FilesLost); err != nil {
			return false, err
		}
	}
	if status.FilesLost {
		if err := sp.markDestroyed(ctx); err != nil {
			return false, err
		}
		sp.release()
		return false, nil
	}
	err = sp.stopKeepingFiles()
	sp.awake.Store(false)
	return false, err
}

func (sp *space) recordInterruption(ctx context.Context, reason string, filesLost bool) error {
	err := sp.editRecord(func(next *settings) error {
		next.record.Interruption = &protocol.Interruption{
			Reason: output.Clip(reason), At: store.Now(), FilesLost: filesLost,
		}
		return sp.recordHistory.InterruptSpace(ctx, sp.id, *next.record.Interruption)
	})
	if err == nil {
		sp.service.log.Warn("a space lost its sandbox", "space", sp.id, "reason", reason, "filesLost", filesLost)
	}
	return err
}

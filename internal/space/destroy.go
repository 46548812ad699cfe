package space

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Destroy cancels a space's runs, ends its processes and deletes its files. Its
// record and history stay. For a recorded space it may be repeated.
func (s *Service) Destroy(ctx context.Context, caller Caller, id string) (protocol.Space, error) {
	done, err := s.admit()
	if err != nil {
		return protocol.Space{}, err
	}
	defer done()
	if sp := s.spaces.find(caller, id); sp != nil {
		if err := sp.destroy(ctx); err != nil {
			return protocol.Space{}, err
		}
		sp.awaitRuns(ctx)
		return sp.describe(*sp.record()), nil
	}
	record, err := s.findRecord(ctx, caller, id)
	if err != nil {
		return protocol.Space{}, err
	}
	if record.DestroyedAt == nil {
		if err := s.leaser.WhyNotHeld(ctx, id); !errors.Is(err, placement.ErrUnreachable) {
			return protocol.Space{}, err
		}
		record.DestroyedAt = new(store.Now()) // its files go when their server is back
		err = s.history.DestroySpace(ctx, id, *record.DestroyedAt)
	}
	return describeRecord(record), err
}

// destroy ends the space's life first. That interrupts any change in progress, so a guest cannot delay it.
func (sp *space) destroy(ctx context.Context) error {
	if err := sp.markDestroyed(ctx); err != nil {
		return err
	}
	sp.close()
	return nil
}

// markDestroyed records the end of the space, and ends its life. It may be repeated.
func (sp *space) markDestroyed(ctx context.Context) error {
	_, err := sp.markDestroyedIf(ctx, func() bool { return true })
	return err
}

// markDestroyedIf asks due under the record's lock, and reports whether the space is destroyed.
func (sp *space) markDestroyedIf(ctx context.Context, due func() bool) (bool, error) {
	err := sp.editRecord(func(next *settings) error {
		if !due() {
			return nil
		}
		next.record.DestroyedAt = new(store.Now())
		if err := sp.recordHistory.DestroySpace(ctx, sp.id, *next.record.DestroyedAt); err != nil {
			return fmt.Errorf("record the end of %s: %w", sp.id, err)
		}
		sp.settings.Store(next) // before anyone hears of the end
		sp.end(endOf(next.record))
		sp.service.log.Debug("space destroyed", "space", sp.id)
		return nil
	})
	if sp.record().DestroyedAt != nil {
		return true, nil
	}
	return false, err
}

// close frees the sandbox and the files of a space whose life has ended.
func (sp *space) close() {
	if _, err := sp.enter(context.Background(), closing); err != nil {
		sp.removeFiles() // the service's Close came first, and may have left the sandbox running
		return
	}
	defer sp.settle()
	sp.release()
}

// release is close within a change. The caller can do nothing about a failure, and the next start retries.
func (sp *space) release() {
	if err := sp.stop(); err != nil {
		sp.service.log.Error("cannot clean up after a space", "space", sp.id, "error", err)
		return
	}
	sp.removeFiles()
}

// removeFiles may be repeated.
func (sp *space) removeFiles() {
	if !sp.kind.recorded {
		return
	}
	if err := sp.service.leaser.Release(context.Background(), sp.id, sp.record().ImageID); err != nil {
		sp.service.log.Error("cannot clean up after a space", "space", sp.id, "error", err)
	}
}

// awaitRuns gives the runs of a space that has ended time to record their end.
func (sp *space) awaitRuns(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, runEndTimeout)
	defer cancel()
	for _, r := range sp.service.runs.where(func(r *run) bool { return r.space == sp }) {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
}

// shutDown lets go of a space as the service closes. One that lasts keeps its
// processes, where the sandbox can outlive the service. Any other stops.
func (sp *space) shutDown() error {
	mayStay := sp.kind.recorded && sp.record().DestroyedAt == nil &&
		(sp.service.traits.Detachable || sp.inCluster())
	if mayStay {
		// The commands of runs that were cut short are being killed, and must not live on.
		for deadline := time.Now().Add(runEndTimeout); sp.busy.Load() > 0 && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
	}
	if _, err := sp.enter(context.Background(), closing); err != nil {
		return nil //nolint:nilerr // another has closed it
	}
	defer sp.settle()
	switch {
	case mayStay && sp.inCluster(): // the next replica may have it already
		return sp.disconnect()
	case mayStay && sandbox.Connected(sp.box) && hasProcesses(sp.box.Guest()):
		if err := sp.disconnect(); err != nil {
			sp.service.log.Error("cannot leave a space running", "space", sp.id, "error", err)
		}
	}
	return sp.stop()
}

// hasProcesses counts those that have ended too, whose output may be unread.
func hasProcesses(client *guestclient.Client) bool {
	ctx, cancel := context.WithTimeout(context.Background(), idleCheckTimeout)
	defer cancel()
	if busy, err := client.Busy(ctx); busy || err != nil {
		return err == nil
	}
	all, err := client.Processes(ctx)
	return err == nil && len(all) > 0
}

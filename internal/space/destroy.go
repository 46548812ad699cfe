package space

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Destroy cancels a space's runs, ends its processes and deletes its files. Its
// record and history stay. For a recorded space it may be repeated.
func (s *Service) Destroy(ctx context.Context, caller Caller, id string) (protocol.Space, error) {
	if err := s.begin(); err != nil {
		return protocol.Space{}, err
	}
	defer s.work.Done()
	sp := s.held(caller, id)
	if sp == nil {
		record, err := s.recorded(ctx, caller, id)
		if err != nil {
			return protocol.Space{}, err
		}
		if record.DestroyedAt == nil {
			if err := s.whyNotHeld(ctx, id); !errors.Is(err, errStranded) {
				return protocol.Space{}, err
			}
			record.DestroyedAt = new(store.Now()) // its files go when their server is back
			err = s.store.DestroySpace(ctx, id, *record.DestroyedAt)
		}
		return viewOf(record), err
	}
	sp.lockToEnd()
	err := s.destroyLocked(ctx, sp)
	sp.mu.Unlock()
	if err != nil {
		return protocol.Space{}, err
	}
	s.awaitRuns(ctx, sp)
	return sp.view(), nil
}

// yieldingLocked is within, for a wait for the guest under the space's lock. It gives way to the space's destruction.
func (sp *space) yieldingLocked(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := sp.within(ctx)
	sp.holder.Store(&cancel)
	return ctx, func() {
		sp.holder.Store(nil)
		cancel(nil)
	}
}

// lockToEnd takes the space's lock without waiting for its guest.
func (sp *space) lockToEnd() {
	if cancel := sp.holder.Load(); cancel != nil {
		(*cancel)(protocol.Errorf(protocol.CodeConflict, "space %s is being destroyed", sp.id))
	}
	sp.mu.Lock()
}

func (s *Service) destroyLocked(ctx context.Context, sp *space) error {
	record := *sp.record.Load()
	if record.DestroyedAt != nil {
		return nil
	}
	if s.member != nil && s.held(Caller{Admin: true}, sp.id) != sp {
		return context.Cause(sp.life) // it has been handed over
	}
	record.DestroyedAt = new(store.Now())
	if sp.kind == lasting {
		if err := s.store.DestroySpace(ctx, sp.id, *record.DestroyedAt); err != nil {
			return fmt.Errorf("record the end of %s: %w", sp.id, err)
		}
	}
	sp.record.Store(&record)
	s.forget(sp, endOf(record))
	s.releaseLocked(sp)
	s.log.Debug("space destroyed", "space", sp.id)
	return nil
}

// forget ends a space's life and frees its place. It may be repeated.
func (s *Service) forget(sp *space, cause error) {
	sp.end(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spaces[sp.id] == sp {
		delete(s.spaces, sp.id)
		s.places.Release(sp.keyID)
	}
}

// releaseLocked frees the sandbox and files of a space that has ended. The
// caller can do nothing about a failure, and the next start retries.
func (s *Service) releaseLocked(sp *space) {
	err := sp.stopLocked()
	if err == nil && sp.kind == lasting {
		leave, _ := s.settling.Lock(context.Background(), sp.id) // that context never ends
		defer leave()
		err = s.removeFiles(sp.id, sp.record.Load().ImageID)
	}
	if err != nil {
		s.log.Error("cannot clean up after a space", "space", sp.id, "error", err)
	}
}

// removeFiles gives up the lease last, since that is the reminder to try again.
func (s *Service) removeFiles(id, imageID string) error {
	ctx := context.Background()
	if err := s.backend.Remove(ctx, id); err != nil {
		return err
	}
	s.releaseSnapshot(imageID)
	if s.site == "" {
		return nil
	}
	return s.store.DeleteLease(ctx, id, s.holderID())
}

// awaitRuns gives the runs of a space that has ended time to record their end.
func (s *Service) awaitRuns(ctx context.Context, sp *space) {
	pending := s.runsWhere(func(other *space, _ string) bool { return other == sp })
	ctx, cancel := context.WithTimeout(ctx, windDown)
	defer cancel()
	for _, r := range pending {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
	}
}

const housekeepingInterval = 500 * time.Millisecond

// repeat does a chore until the service closes, and logs its failures. It waits out an outage.
func (s *Service) repeat(complaint string, chore func() error) {
	ticker := time.NewTicker(housekeepingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case <-ticker.C:
		}
		if s.fit() != nil {
			continue
		}
		if err := chore(); err != nil && !errors.Is(err, errShutdown) {
			s.log.Error(complaint, "error", err)
		}
	}
}

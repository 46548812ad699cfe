package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// recover takes charge of the recorded spaces, and clears up what dead processes left.
func (s *Service) recover(ctx context.Context) (err error) {
	if s.site, err = s.findSite(); err != nil {
		return err
	}
	if s.member != nil {
		if err := s.member.SetSite(s.site); err != nil {
			return err
		}
		// One space that cannot be cleared up must not keep every replica from starting.
		if err := s.tidy(ctx); protocol.CodeOf(err) == protocol.CodeUnavailable {
			return err
		} else if err != nil {
			s.log.Error("cannot take over from a dead replica", "error", err)
			return nil // a snapshot may be in use by a space that is not held yet
		}
		return errors.Join(s.expire(ctx), s.sweepSnapshots(ctx))
	}
	if err := s.abandonOrphanedRuns(ctx); err != nil {
		return err
	}
	kept, err := s.backend.Kept(ctx)
	if err != nil {
		return err
	}
	if err := s.buryUnborn(ctx, kept); err != nil {
		return err
	}
	kernels, err := s.store.Kernels(ctx)
	if err != nil {
		return err
	}
	err = s.store.EachSpace(ctx, store.SpaceFilter{AllKeys: true}, func(record store.Space) bool {
		s.spaces[record.ID] = s.newSpace(record, s.policyOf(record), lasting)
		s.spaces[record.ID].kernels.keys = kernels[record.ID]
		s.places.ForceAcquire(record.KeyID)
		return true
	})
	if err != nil {
		return err
	}
	if err := s.inheritLeases(ctx); err != nil {
		return err
	}
	for _, id := range kept {
		if sp := s.spaces[id]; sp != nil {
			sp.hasFiles = true
		} else if isDetached(id) {
			continue
		} else if err := s.removeIfDestroyed(ctx, id); err != nil {
			s.log.Error("cannot remove the files of a space that is gone", "space", id, "error", err)
		}
	}
	return errors.Join(s.rejoin(ctx), s.expire(ctx), s.sweepSnapshots(ctx))
}

// inheritLeases lets the spaces of a lone server's cluster show a pod that has
// gone meanwhile. One that was made elsewhere has lost nothing by being absent here.
// A lease with no live space is a clean-up to finish.
func (s *Service) inheritLeases(ctx context.Context) error {
	if s.cluster == nil {
		return nil
	}
	leases, err := s.store.LeasesOf(ctx, s.holderID())
	for _, lease := range leases {
		if lease.Site != s.site {
			continue
		}
		if sp := s.spaces[lease.SpaceID]; sp != nil {
			sp.hasFiles = true
			sp.inherit(lease)
		} else if err := s.removeFiles(lease.SpaceID, ""); err != nil { // sweepSnapshots sees to its image
			s.log.Error("cannot remove the files of a space that is gone", "space", lease.SpaceID, "error", err)
		}
	}
	return err
}

// rejoin connects to the sandboxes that outlived the last server, so that
// their spaces pass neither for paused nor for unused, and can be paused.
func (s *Service) rejoin(ctx context.Context) error {
	if s.cluster != nil { // review does it for a cluster
		return nil
	}
	return inParallel(s.liveSpaces(), func(sp *space) error {
		id := sp.id
		if status, err := s.backend.Inspect(ctx, id); err != nil {
			return err
		} else if status.Running {
			if _, err := sp.guest(ctx); err != nil {
				s.log.Error("cannot connect to a space that is still running", "space", id, "error", err)
			}
		}
		return nil
	})
}

// removeIfDestroyed leaves files that have no record. A space is recorded
// before its files are kept, so they belong to another database.
func (s *Service) removeIfDestroyed(ctx context.Context, id string) error {
	record, err := s.store.GetSpace(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		s.log.Warn("left alone the files of a space that this database does not know; is --database right?", "space", id)
		return nil
	}
	if err != nil || record.DestroyedAt == nil {
		return err
	}
	return s.backend.Remove(ctx, id)
}

// abandonOrphanedRuns ends the runs that dead processes had in flight.
func (s *Service) abandonOrphanedRuns(ctx context.Context) error {
	if err := s.abandonWaits(ctx); err != nil {
		return err
	}
	running, err := s.store.RunningRuns(ctx)
	for _, record := range running {
		if err == nil && !s.ownerAlive(record.OwnerID) {
			err = s.abandon(ctx, record)
		}
	}
	return err
}

// abandon ends a recorded run that no process is carrying out.
func (s *Service) abandon(ctx context.Context, record store.Run) error {
	event, err := errorEvent(protocol.CategorySystem,
		"the server stopped during this run; the first operation without an event may have run in part or in full, and later ones did not run").MarshalJSON()
	if err != nil {
		return err
	}
	err = s.store.FinishRun(ctx, record.ID, protocol.RunError, store.Now(), event)
	if errors.Is(err, store.ErrNotFound) { // another process came first
		return nil
	}
	s.log.Warn("a run was interrupted", "space", record.SpaceID, "run", record.ID)
	return err
}

package space

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
)

// tidyEvery is how often a replica looks for what nobody holds, besides when another has gone.
const tidyEvery = 30 * time.Second

// tidier returns the chore that takes over from dead replicas. Each step is a
// conditional write, so it happens once however many replicas try it.
func (s *Service) tidier() func() error {
	departures, last := s.member.Departures(), time.Now()
	return func() error {
		now := s.member.Departures()
		if now == departures && time.Since(last) < tidyEvery {
			return nil
		}
		departures, last = now, time.Now()
		err := s.tidy(s.life)
		if err != nil {
			last = last.Add(2*time.Second - tidyEvery)
		}
		return err
	}
}

func (s *Service) tidy(ctx context.Context) error {
	err := errors.Join(s.abandonOrphanedRuns(ctx), s.adoptOrphans(ctx), s.releaseEnded(ctx))
	if fellows := s.member.Peers(s.site); len(fellows) == 0 || fellows[0] != s.member.ID() {
		return err
	}
	if s.cluster != nil {
		err = errors.Join(err, s.cluster.Sweep(ctx))
	}
	stranded, unread := s.store.ExpiredSpacesWithoutReplica(ctx, time.Now())
	for _, id := range stranded { // their files go when a server is back at their site
		err = errors.Join(err, s.store.DestroySpace(ctx, id, store.Now()))
	}
	return errors.Join(err, unread)
}

// adoptOrphans also looks at this replica's own leases, for those that it was
// handed, and those whose creation or clean-up an outage cut short.
func (s *Service) adoptOrphans(ctx context.Context) error {
	orphans, err := s.store.OrphanedLeases(ctx, s.site)
	if err != nil {
		return err
	}
	own, err := s.store.LeasesOf(ctx, s.member.ID())
	if err != nil {
		return err
	}
	leases := slices.Concat(orphans, own)
	// Replicas that each take their own order end with like shares.
	rand.Shuffle(len(leases), func(i, j int) { leases[i], leases[j] = leases[j], leases[i] })
	kept := s.listKept(ctx) // one will do, since a space that nobody holds gains no files
	return inParallel(leases, func(lease store.Lease) error {
		_, err := s.adopt(ctx, lease.SpaceID, kept)
		return err
	})
}

// releaseEnded lets go of the spaces that are live here and destroyed on record.
// A write that seemed to fail may have happened, and its repeat gone to another replica.
func (s *Service) releaseEnded(ctx context.Context) error {
	ended, err := s.store.DestroyedSpacesOf(ctx, s.member.ID())
	if err != nil {
		return err
	}
	return inParallel(ended, func(id string) error {
		sp := s.held(Caller{Admin: true}, id)
		if sp == nil {
			return nil
		}
		sp.mu.Lock()
		defer sp.mu.Unlock()
		return s.destroyLocked(ctx, sp)
	})
}

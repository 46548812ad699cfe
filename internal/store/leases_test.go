package store

import (
	"testing"
	"time"
)

func TestOfReplicasThatRaceForALeaseOneGetsIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		must(t, s.CreateLease(t.Context(), Lease{SpaceID: "spc_a", HolderID: "dead"}))
		won := race(t, 8, ErrNotFound, func(int) error { return s.MoveLease(t.Context(), "spc_a", "dead", NewID("")) })
		same(t, 1, won, nil)
		must(t, s.DeleteLease(t.Context(), "spc_a", "dead"))
		_, err := s.GetLease(t.Context(), "spc_a")
		must(t, err)
	})
}

func TestASpaceIsStrandedOnlyWhereNoReplicaCanTakeIt(t *testing.T) {
	s, ctx := openAt(t, newURL(t)), t.Context()
	must(t, s.AddReplica(ctx, Replica{ID: "live", Site: "here"}, time.Hour))
	for _, lease := range []Lease{
		{SpaceID: "held", HolderID: "live", Site: "here"},
		{SpaceID: "orphaned", HolderID: "dead", Site: "here"},
		{SpaceID: "stranded", HolderID: "dead", Site: "there"},
	} {
		must(t, s.CreateLease(ctx, lease))
		must(t, s.CreateSpace(ctx, Space{ID: lease.SpaceID, CreatedAt: Now(), ExpiresAt: new(Now().Add(time.Minute))}))
	}
	orphans, err := s.OrphanedLeases(ctx, "here")
	same(t, []Lease{{SpaceID: "orphaned", HolderID: "dead", Site: "here"}}, orphans, err)
	ids, err := s.ExpiredSpacesWithoutReplica(ctx, Now())
	same(t, []string{}, ids, err)
	ids, err = s.ExpiredSpacesWithoutReplica(ctx, Now().Add(time.Hour))
	same(t, []string{"stranded"}, ids, err)
}

func TestALiveSpaceKeepsItsLease(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, lease := t.Context(), Lease{SpaceID: "spc_a", HolderID: "holder"}
		must(t, s.CreateLease(ctx, lease))
		must(t, s.CreateSpace(ctx, Space{ID: "spc_a", CreatedAt: Now()}))
		must(t, s.DeleteLease(ctx, "spc_a", "holder"))
		left, err := s.LeasesOf(ctx, "holder")
		same(t, []Lease{lease}, left, err)
		must(t, s.DestroySpace(ctx, "spc_a", Now()))
		must(t, s.DeleteLease(ctx, "spc_a", "holder"))
		left, err = s.LeasesOf(ctx, "holder")
		same(t, 0, len(left), err)
	})
}

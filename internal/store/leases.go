package store

import (
	"context"
	"time"
)

// A Lease says which replica is in charge of a space. It has no expiry of its own, and lasts as long as that
// replica's row. Only that row is renewed, so staying alive costs the same with any number of spaces.
type Lease struct {
	SpaceID, HolderID string
	// Site names where the space's files are. Only a replica of that site can reach them, and take the lease over.
	Site string
	// Awake says whether its sandbox runs, for the lists of other replicas.
	Awake bool
}

// CreateLease records the lease of a space that is about to be recorded.
func (s *Store) CreateLease(ctx context.Context, lease Lease) error {
	return s.exec(ctx, "CreateLease", lease.SpaceID, lease.HolderID, lease.Site, lease.Awake)
}

// GetLease returns a space's lease, or ErrNotFound.
func (s *Store) GetLease(ctx context.Context, spaceID string) (Lease, error) {
	return queryOne(ctx, s, scanLease, "GetLease", spaceID)
}

// MoveLease gives a lease to another replica, or returns ErrNotFound if from no
// longer holds it. Of several moves from one holder, one succeeds.
func (s *Store) MoveLease(ctx context.Context, spaceID, from, to string) error {
	return s.exec(ctx, "MoveLease", spaceID, from, to)
}

// SetAwake saves a lease's Awake, unless its holder has changed.
func (s *Store) SetAwake(ctx context.Context, lease Lease) error {
	return ignoreNotFound(s.exec(ctx, "SetAwake", lease.SpaceID, lease.HolderID, lease.Awake))
}

// DeleteLease removes a holder's lease, if it is there. A live space keeps its
// lease, since nobody could destroy or expire the space without one.
func (s *Store) DeleteLease(ctx context.Context, spaceID, holderID string) error {
	return ignoreNotFound(s.exec(ctx, "DeleteLease", spaceID, holderID))
}

// LeasesOf returns the leases that one replica holds.
func (s *Store) LeasesOf(ctx context.Context, holderID string) ([]Lease, error) {
	return queryAll(ctx, s, scanLease, "LeasesOfHolder", holderID)
}

// DestroyedSpacesOf returns the ids of the destroyed spaces whose leases a replica still has.
func (s *Store) DestroyedSpacesOf(ctx context.Context, holderID string) ([]string, error) {
	return queryAll(ctx, s, scanText, "DestroyedSpacesOfHolder", holderID)
}

// OrphanedLeases returns the leases of a site whose holders are dead.
func (s *Store) OrphanedLeases(ctx context.Context, site string) ([]Lease, error) {
	return queryAll(ctx, s, scanLease, "OrphanedLeases", site)
}

// ExpiredSpacesWithoutReplica returns the ids of the live spaces that have expired at a site with no replica.
func (s *Store) ExpiredSpacesWithoutReplica(ctx context.Context, now time.Time) ([]string, error) {
	return queryAll(ctx, s, scanText, "ExpiredSpacesWithoutReplica", now.UnixMicro())
}

// OwnerOfRunningRun returns the process that carries out a run in a space, or ErrNotFound.
func (s *Store) OwnerOfRunningRun(ctx context.Context, spaceID string) (string, error) {
	return queryOne(ctx, s, scanText, "OwnerOfRunningRun", spaceID)
}

func scanLease(r row) (lease Lease, err error) {
	err = r.Scan(&lease.SpaceID, &lease.HolderID, &lease.Site, &lease.Awake)
	return lease, err
}

package store

import (
	"context"
	"errors"
	"time"
)

// A Replica is a live process on a Shared store.
type Replica struct {
	// ID is its owner id.
	ID string
	// URL is where the others reach it, and Secret authenticates them there. A local command has neither.
	URL, Secret string
	// Certificate, in PEM, is the one that it presents to them, if it serves TLS itself.
	Certificate string
	// Site names the sandboxes that it can take charge of. It is empty while it takes none.
	Site string
}

// Installation returns the id that this database gave itself.
func (s *Store) Installation(ctx context.Context) (string, error) {
	if err := ignoreNotFound(s.exec(ctx, "NameInstallation", NewID(""))); err != nil {
		return "", err
	}
	return queryOne(ctx, s, scanText, "GetInstallation")
}

// AddReplica records a replica, which may be evicted once ttl has passed. The store must be Shared.
func (s *Store) AddReplica(ctx context.Context, replica Replica, ttl time.Duration) error {
	return s.exec(ctx, "AddReplicaOnPostgres", replica.ID, replica.URL,
		replica.Secret, replica.Certificate, replica.Site, ttl.Microseconds())
}

// RenewReplica sets a replica to expire ttl from now, and saves its site. It returns ErrNotFound after an eviction.
func (s *Store) RenewReplica(ctx context.Context, id, site string, ttl time.Duration) error {
	return s.exec(ctx, "RenewReplicaOnPostgres", id, site, ttl.Microseconds())
}

// EvictReplicas removes the replicas that have expired.
func (s *Store) EvictReplicas(ctx context.Context) error {
	return ignoreNotFound(s.exec(ctx, "EvictReplicasOnPostgres"))
}

// RemoveReplica removes a replica, if it is there, with its offers and affinities.
func (s *Store) RemoveReplica(ctx context.Context, id string) error {
	return ignoreNotFound(s.exec(ctx, "RemoveReplica", id))
}

// Replicas returns all replicas in the order of their ids.
func (s *Store) Replicas(ctx context.Context) ([]Replica, error) {
	return queryAll(ctx, s, func(r row) (replica Replica, err error) {
		err = r.Scan(&replica.ID, &replica.URL, &replica.Secret, &replica.Certificate, &replica.Site)
		return replica, err
	}, "ListReplicas")
}

// Affinity returns the replica that a key's slot is assigned to. If there is none, it assigns replicaID.
func (s *Store) Affinity(ctx context.Context, keyID string, slot int, replicaID string) (string, error) {
	for {
		holder, err := queryOne(ctx, s, scanText, "GetAffinity", keyID, slot)
		if !errors.Is(err, ErrNotFound) {
			return holder, err
		}
		if err := ignoreNotFound(s.exec(ctx, "AddAffinity", keyID, slot, replicaID)); err != nil {
			return "", err
		}
	}
}

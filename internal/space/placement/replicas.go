package placement

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// replicas is the Leaser of one of several servers on a database. A lease lasts as long as
// its holder's membership, so nothing is renewed for each space.
type replicas struct {
	leases
	inCluster bool

	// These tell Maintain when to look for orphans.
	departures uint64
	nextLook   time.Time
}

func (r *replicas) CheckHealthy() error       { return r.Member.CheckLease() }
func (r *replicas) Alive(ownerID string) bool { return r.Member.Alive(ownerID) }
func (r *replicas) Share(total int) int       { return r.Member.Share(r.site, total) }

func (r *replicas) Locate(ctx context.Context, caller auth.Caller, spaceID string) (replicaID string, err error) {
	record, err := r.Store.GetSpace(ctx, spaceID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return r.locateOneShot(ctx, spaceID)
	case err != nil || record.DestroyedAt != nil || !caller.Sees(record.KeyID):
		return "", err
	}
	replicaID, err = r.adopt(ctx, spaceID, r.listKeptOnce(ctx))
	if errors.Is(err, ErrUnreachable) {
		return "", nil // it can be read and destroyed from here, and any other use says why not
	}
	return replicaID, err
}

// locateOneShot goes by the owner of the run, since a one-shot has neither a record nor a lease.
func (r *replicas) locateOneShot(ctx context.Context, spaceID string) (string, error) {
	owner, err := r.Store.OwnerOfRunningRun(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) || err == nil && (owner == r.holderID || !r.Member.Alive(owner)) {
		return "", nil
	}
	return owner, err
}

func (r *replicas) WhyNotHeld(ctx context.Context, spaceID string) error {
	lease, err := r.Store.GetLease(ctx, spaceID)
	if err == nil && lease.Site != r.site && !r.Member.Alive(lease.HolderID) {
		return ErrUnreachable
	}
	return protocol.Errorf(protocol.CodeUnavailable, "space %s is moving to another replica; try again", spaceID)
}

func (r *replicas) Statuses(ctx context.Context) (func(store.Space) protocol.SpaceStatus, error) {
	runs, err := r.Store.RunningRuns(ctx)
	busy := map[string]bool{}
	for _, run := range runs {
		busy[run.SpaceID] = true
	}
	return func(record store.Space) protocol.SpaceStatus { return Status(record.Awake, busy[record.ID]) }, err
}

// Status returns the status that users see for a live space.
func Status(awake, busy bool) protocol.SpaceStatus {
	switch {
	case busy:
		return protocol.SpaceRunning
	case awake:
		return protocol.SpaceReady
	}
	return protocol.SpacePaused
}

func (r *replicas) Drain() {
	if r.Member.CheckLease() == nil {
		_ = r.Member.SetSite("") // if the others hand it a space all the same, they take it back later
	}
}

func (r *replicas) Successor() (string, func(context.Context, string) error) {
	others := slices.DeleteFunc(r.Member.Peers(r.site), func(id string) bool { return id == r.holderID })
	if !r.inCluster || len(others) == 0 {
		return "", nil
	}
	successor := others[rand.IntN(len(others))] //nolint:gosec // it only spreads the load
	return successor, func(ctx context.Context, spaceID string) error {
		err := r.Store.MoveLease(ctx, spaceID, r.holderID, successor)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return fmt.Errorf("hand over %s: %w", spaceID, err)
		}
		return nil
	}
}

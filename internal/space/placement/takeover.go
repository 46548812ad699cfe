package placement

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Each step of a takeover is a conditional write, so it happens once however many replicas try it.

const (
	// lookInterval is how often a replica looks for what nobody holds, besides when another has gone.
	lookInterval = 30 * time.Second
	retryDelay   = 2 * time.Second
)

func (r *replicas) Recover(ctx context.Context) (complete bool, err error) {
	if err := r.Member.SetSite(r.site); err != nil {
		return false, err
	}
	err = r.takeOverOrphans(ctx)
	if err == nil || protocol.CodeOf(err) == protocol.CodeUnavailable {
		return err == nil, err
	}
	// One space that cannot be cleaned up must not keep every replica from starting.
	r.Log.Error("cannot take over from a dead replica", "error", err)
	return false, nil
}

func (r *replicas) Maintain(ctx context.Context) error {
	if r.Member.Departures() == r.departures && time.Now().Before(r.nextLook) {
		return nil
	}
	return r.takeOverOrphans(ctx)
}

func (r *replicas) takeOverOrphans(ctx context.Context) error {
	began := time.Now()
	r.departures, r.nextLook = r.Member.Departures(), began.Add(lookInterval)
	err := history.AbandonOrphanedRuns(ctx, r.Store, r.Alive, r.Log)
	err = errors.Join(err, r.adoptOrphans(ctx))
	err = errors.Join(err, r.dropDestroyed(ctx))
	if peers := r.Member.Peers(r.site); len(peers) > 0 && peers[0] == r.holderID { // one at each site will do
		err = errors.Join(err, r.sweep(ctx))
	}
	if err != nil {
		r.nextLook = began.Add(retryDelay)
	}
	return err
}

// sweep removes dead replicas' temporary sandboxes, and expires the spaces of sites that have no replica.
func (r *replicas) sweep(ctx context.Context) (err error) {
	if r.inCluster {
		err = r.Backend.Sweep(ctx)
	}
	expired, listErr := r.Store.ExpiredSpacesWithoutReplica(ctx, time.Now())
	for _, id := range expired { // their files go when a server is back at their site
		err = errors.Join(err, r.Store.DestroySpace(ctx, id, store.Now()))
	}
	return errors.Join(err, listErr)
}

// adoptOrphans also looks at this replica's own leases, for those that it was
// handed, and those whose creation or clean-up an outage cut short.
func (r *replicas) adoptOrphans(ctx context.Context) error {
	orphans, err := r.Store.OrphanedLeases(ctx, r.site)
	if err != nil {
		return err
	}
	own, err := r.Store.LeasesOf(ctx, r.holderID)
	if err != nil {
		return err
	}
	all := slices.Concat(orphans, own)
	// Replicas that each take their own order end with similar shares.
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	kept := r.listKeptOnce(ctx) // one list will do, since a space that nobody holds gains no files
	return parallel.Each(all, func(lease store.Lease) error {
		_, err := r.adopt(ctx, lease.SpaceID, kept)
		return err
	})
}

// dropDestroyed ends the spaces that are live here and destroyed on record.
// A write that seemed to fail may have happened, and its repeat gone to another replica.
func (r *replicas) dropDestroyed(ctx context.Context) error {
	destroyed, err := r.Store.DestroyedSpacesOf(ctx, r.holderID)
	if err != nil {
		return err
	}
	return parallel.Each(destroyed, func(id string) error { return r.Holder.Destroy(ctx, id) })
}

// A keptList asks the backend for its kept ids when it is first called, and then repeats the answer.
type keptList func() ([]string, error)

func (r *replicas) listKeptOnce(ctx context.Context) keptList {
	return sync.OnceValues(func() ([]string, error) { return r.Backend.Kept(context.WithoutCancel(ctx)) })
}

// adopt takes over a space unless a live replica has it, whose id it then
// returns. Of a space that has ended, it finishes the clean-up.
func (r *replicas) adopt(ctx context.Context, spaceID string, kept keptList) (holderID string, err error) {
	unlock, err := r.busy.Lock(ctx, spaceID)
	if err != nil {
		return "", err
	}
	defer unlock()
	for !r.Holder.Holds(spaceID) {
		lease, err := r.Store.GetLease(ctx, spaceID)
		switch {
		case errors.Is(err, store.ErrNotFound): // it has been destroyed meanwhile
			return "", nil
		case err != nil:
			return "", err
		case lease.HolderID != r.holderID && r.Member.Alive(lease.HolderID):
			return lease.HolderID, nil
		case lease.Site != r.site:
			return "", ErrUnreachable
		}
		if err := r.takeOverLocked(ctx, lease, kept); !errors.Is(err, store.ErrNotFound) { // or another came first
			return "", err
		}
	}
	return "", nil
}

func (r *replicas) takeOverLocked(ctx context.Context, lease store.Lease, kept keptList) error {
	done, err := r.Holder.Admit()
	if err != nil {
		return err
	}
	defer done()
	ctx = context.WithoutCancel(ctx)
	if err := r.Store.MoveLease(ctx, lease.SpaceID, lease.HolderID, r.holderID); err != nil {
		return err
	}
	record, err := r.Store.GetSpace(ctx, lease.SpaceID)
	if errors.Is(err, store.ErrNotFound) || err == nil && record.DestroyedAt != nil {
		return r.releaseLocked(ctx, lease.SpaceID, record.ImageID)
	}
	if err != nil {
		return err
	}
	kernels, err := r.Store.KernelsOf(ctx, record.ID)
	if err != nil {
		return err
	}
	hasFiles := r.inCluster
	if !hasFiles {
		ids, err := kept()
		if err != nil {
			return err
		}
		hasFiles = slices.Contains(ids, record.ID)
	}
	r.Holder.Hold(Recovered{Record: record, Kernels: kernels, HasFiles: hasFiles, Awake: lease.Awake})
	r.Log.Debug("space taken over", "space", record.ID, "from", lease.HolderID)
	return nil
}

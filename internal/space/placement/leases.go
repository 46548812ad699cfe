package placement

import (
	"context"
	"fmt"
	"slices"

	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/store"
)

// leases is what both Leasers share: one holder's rows in the table of leases, and the removal of files.
type leases struct {
	Options
	// site is empty for a lone server outside a cluster, which keeps no leases.
	site string
	// holderID is empty for a lone server, so that its leases need no change when it restarts.
	holderID string
	// busy keeps the takeover of a space apart from the removal of its files.
	busy keylock.Table[string]
}

func (l *leases) Acquire(ctx context.Context, spaceID string) (done func(), err error) {
	lease := store.Lease{SpaceID: spaceID, HolderID: l.holderID, Site: l.site, Awake: true}
	if err := l.Store.CreateLease(ctx, lease); err != nil {
		return nil, fmt.Errorf("lease space %s: %w", spaceID, err)
	}
	return func() {}, nil
}

func (l *leases) SetAwake(ctx context.Context, spaceID string, awake bool) error {
	if l.site == "" {
		return nil
	}
	return l.Store.SetAwake(ctx, store.Lease{SpaceID: spaceID, HolderID: l.holderID, Awake: awake})
}

func (l *leases) Release(ctx context.Context, spaceID, imageID string) error {
	unlock, err := l.busy.Lock(ctx, spaceID)
	if err != nil {
		return err
	}
	defer unlock()
	return l.releaseLocked(ctx, spaceID, imageID)
}

func (l *leases) releaseLocked(ctx context.Context, spaceID, imageID string) error {
	if err := l.Backend.Remove(ctx, spaceID); err != nil {
		return err
	}
	l.Holder.ReleaseImage(imageID)
	if l.site == "" {
		return nil
	}
	return l.Store.DeleteLease(ctx, spaceID, l.holderID)
}

func (l *leases) RemoveLeftovers(ctx context.Context, ids []string) (stuck []string, err error) {
	if l.site != "" { // a space with files has a lease, and is not pruned
		return nil, nil
	}
	left, err := l.keptAmong(ctx, ids)
	if len(left) == 0 || err != nil {
		return nil, err
	}
	for _, id := range left {
		l.logRemoval(id, l.Release(ctx, id, ""))
	}
	return l.keptAmong(ctx, left) // a backend may remove in the background, and fail there
}

func (l *leases) keptAmong(ctx context.Context, ids []string) ([]string, error) {
	kept, err := l.Backend.Kept(ctx)
	return slices.DeleteFunc(kept, func(id string) bool { return !slices.Contains(ids, id) }), err
}

func (l *leases) logRemoval(spaceID string, err error) {
	if err != nil {
		l.Log.Error("cannot remove the files of a space that is gone", "space", spaceID, "error", err)
	}
}

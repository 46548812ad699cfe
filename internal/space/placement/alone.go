package placement

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// alone is the Leaser of a process that shares its spaces with no other. The data directory's
// locks tell which processes are alive. In a cluster it keeps leases all the same, since they
// say which spaces should be there, and which should be running.
type alone struct{ leases }

// DetachedPrefix begins the ids of spaces that are in no database, whose kept files recovery leaves alone.
const DetachedPrefix = "spd_"

// creatingDir, in the data directory, names the spaces that may have a record and no
// files yet. After a crash that tells them from spaces whose files are somewhere else.
const creatingDir = "creating"

func (a *alone) CheckHealthy() error            { return nil }
func (a *alone) Alive(ownerID string) bool      { return a.Dir.Alive(ownerID) }
func (a *alone) Share(total int) int            { return total }
func (a *alone) Maintain(context.Context) error { return nil }
func (a *alone) Drain()                         {}

func (a *alone) Successor() (string, func(context.Context, string) error) { return "", nil }

func (a *alone) Locate(context.Context, auth.Caller, string) (string, error) { return "", nil }

func (a *alone) WhyNotHeld(_ context.Context, spaceID string) error {
	return HeldElsewhere("space", spaceID)
}

func (a *alone) Statuses(context.Context) (func(store.Space) protocol.SpaceStatus, error) {
	return func(store.Space) protocol.SpaceStatus { return protocol.SpaceReady }, nil
}

func (a *alone) Acquire(ctx context.Context, spaceID string) (done func(), err error) {
	if a.site != "" {
		return a.leases.Acquire(ctx, spaceID)
	}
	marker := a.Dir.Path(creatingDir, spaceID)
	err = a.Dir.MakeDir(creatingDir)
	if err == nil {
		err = os.WriteFile(marker, nil, 0o600)
	}
	if err == nil {
		err = datadir.Sync(a.Dir.Path(creatingDir))
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil, protocol.Errorf(protocol.CodeAtCapacity,
			"the disk that holds the data directory is full; free some, or destroy spaces")
	} else if err != nil {
		return nil, fmt.Errorf("record space %s: %w", spaceID, err)
	}
	return func() { _ = os.Remove(marker) }, nil // a marker that stays harms no space that has files
}

func (a *alone) Recover(ctx context.Context) (complete bool, err error) {
	if err := history.AbandonOrphanedRuns(ctx, a.Store, a.Alive, a.Log); err != nil {
		return false, err
	}
	kept, err := a.Backend.Kept(ctx)
	if err != nil {
		return false, err
	}
	if err := a.removeHalfCreated(ctx, kept); err != nil {
		return false, err
	}
	own, err := a.ownLeases(ctx)
	if err != nil {
		return false, err
	}
	kernels, err := a.Store.Kernels(ctx)
	if err != nil {
		return false, err
	}
	slices.Sort(kept)
	err = a.Store.EachSpace(ctx, store.SpaceFilter{AllKeys: true}, func(record store.Space) bool {
		// A leased space whose sandbox has gone must show that. One that was made elsewhere has lost nothing.
		awake, leased := own[record.ID]
		_, isKept := slices.BinarySearch(kept, record.ID)
		a.Holder.Hold(Recovered{Record: record, Kernels: kernels[record.ID], HasFiles: isKept || leased, Awake: awake})
		return true
	})
	if err != nil {
		return false, err
	}
	for id := range own {
		if !a.Holder.Holds(id) { // its clean-up was cut short, and the sweep of snapshots sees to its image
			a.logRemoval(id, a.Release(ctx, id, ""))
		}
	}
	for _, id := range kept {
		if !a.Holder.Holds(id) && !strings.HasPrefix(id, DetachedPrefix) {
			a.logRemoval(id, a.removeIfDestroyed(ctx, id))
		}
	}
	return true, nil
}

// ownLeases maps each space with a lease at this site to whether it is awake.
func (a *alone) ownLeases(ctx context.Context) (map[string]bool, error) {
	if a.site == "" {
		return nil, nil
	}
	all, err := a.Store.LeasesOf(ctx, a.holderID)
	own := map[string]bool{}
	for _, lease := range all {
		if lease.Site == a.site {
			own[lease.SpaceID] = lease.Awake
		}
	}
	return own, err
}

// removeHalfCreated destroys the spaces whose creation a crash cut short. No caller was told of them.
func (a *alone) removeHalfCreated(ctx context.Context, kept []string) error {
	markers, _ := os.ReadDir(a.Dir.Path(creatingDir)) // there may be no directory yet
	for _, marker := range markers {
		if !slices.Contains(kept, marker.Name()) {
			err := a.Store.DestroySpace(ctx, marker.Name(), store.Now())
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		if err := os.Remove(a.Dir.Path(creatingDir, marker.Name())); err != nil {
			return err
		}
	}
	return nil
}

// removeIfDestroyed leaves files that have no record. A space is recorded
// before its files are kept, so they belong to another database.
func (a *alone) removeIfDestroyed(ctx context.Context, id string) error {
	record, err := a.Store.GetSpace(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		a.Log.Warn("left alone the files of a space that this database does not know; is --database right?",
			"space", id)
		return nil
	}
	if err != nil || record.DestroyedAt == nil {
		return err
	}
	return a.Backend.Remove(ctx, id)
}

package docker

import (
	"context"
	"strings"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"
)

const parallelRepairs = 4

// Sweep removes what this installation's dead owners left, and starts what a prune must not
// find stopped. What fails stays for the next sweep, and is no reason to refuse work.
func (b *backend) Sweep(ctx context.Context) error {
	snapshots, _ := b.images.Snapshots(ctx)
	for _, id := range snapshots {
		if _, owner, moving := strings.Cut(id, recreateMark); moving && !b.dir.Alive(owner) {
			_ = b.images.RemoveSnapshot(ctx, id)
		}
	}
	found, _ := b.list(ctx, b.ownFilter())
	var repairs errgroup.Group
	repairs.SetLimit(parallelRepairs)
	for _, c := range found {
		switch {
		case c.kept() && !c.running:
			repairs.Go(func() error { return b.startStopped(ctx, &c) })
		case !c.kept() && !c.isPin() && !b.dir.Alive(c.labels[ownerLabel]):
			repairs.Go(func() error { return b.removeContainer(ctx, c) })
		}
	}
	for _, repair := range b.reconcilePins(ctx, found) {
		repairs.Go(repair)
	}
	_ = repairs.Wait()
	unused, _ := b.api.VolumeList(ctx, client.VolumeListOptions{Filters: b.ownFilter().Add("dangling", "true")})
	for _, volume := range unused.Items {
		if volume.Name != b.guest.volume && !b.dir.Alive(volume.Labels[ownerLabel]) {
			_, _ = b.api.VolumeRemove(ctx, volume.Name, client.VolumeRemoveOptions{})
		}
	}
	_ = b.dir.SweepEmpty() // the native backend's owners leave records that it needs
	b.sweepCopies(ctx)
	b.images.pruneReleased(ctx)
	return nil
}

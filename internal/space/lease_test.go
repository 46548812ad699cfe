package space_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// clustered is a real backend that passes for a cluster, in which all that is kept runs.
type clustered struct {
	sandbox.Backend
	removal     error
	inspections atomic.Int32
}

func (c *clustered) Traits() sandbox.Traits {
	traits := c.Backend.Traits()
	traits.Cluster = "here"
	return traits
}

func (c *clustered) Inspect(ctx context.Context, id string) (sandbox.Status, error) {
	c.inspections.Add(1)
	kept, err := c.Kept(ctx)
	return sandbox.Status{FilesLost: !slices.Contains(kept, id), Running: slices.Contains(kept, id)}, err
}

// Remove can fail and do its work all the same, as a cluster's does by trying again.
func (c *clustered) Remove(ctx context.Context, id string) error {
	return errors.Join(c.Backend.Remove(ctx, id), c.removal)
}

func (f *fixture) asCluster() *clustered {
	cluster := &clustered{Backend: f.backend}
	f.options.Backend = cluster
	f.restart()
	return cluster
}

// A lease that stayed would keep its space's record from retention.
func TestALoneServersStartClearsTheLeasesOfSpacesThatAreGone(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{}), t.Context()
	cluster := f.asCluster()
	live, destroyed := f.create(protocol.SpaceOptions{}), f.create(protocol.SpaceOptions{})
	must(t, f.options.Store.CreateLease(ctx, store.Lease{SpaceID: "spc_unborn", Site: cluster.Traits().Cluster}))
	must(t, f.options.Store.CreateLease(ctx, store.Lease{SpaceID: "spc_far", Site: "elsewhere"}))
	cluster.removal = errors.New("the API server is away")
	must(t, errOf(f.Destroy(ctx, alice, destroyed)))
	cluster.removal = nil
	f.restart()
	for id, stays := range map[string]bool{live: true, "spc_far": true, destroyed: false, "spc_unborn": false} {
		if _, err := f.options.Store.GetLease(ctx, id); stays != (err == nil) {
			t.Errorf("reading the lease of %s gives %v", id, err)
		}
	}
}

func TestConnectingToAnInheritedSpaceInspectsItOnce(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	cluster := f.asCluster()
	id := f.create(protocol.SpaceOptions{})
	f.restart()
	eventually(t, "it is connected", func() bool { return f.backend.running()[id] != nil })
	if count := cluster.inspections.Load(); count != 1 {
		t.Errorf("it was inspected %d times", count)
	}
}

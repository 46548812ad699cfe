package space_test

import (
	"context"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// slowRemovals is a real backend whose removal of a snapshot lasts until the test lets it end.
type slowRemovals struct {
	sandbox.Backend
	began, mayEnd chan struct{}
}

func (b slowRemovals) Images() sandbox.Images { return slowImages{b.Backend.Images(), b} }

type slowImages struct {
	sandbox.Images
	backend slowRemovals
}

func (i slowImages) RemoveSnapshot(ctx context.Context, id string) error {
	close(i.backend.began)
	select {
	case <-i.backend.mayEnd:
	case <-time.After(time.Minute): // so that a test which is stuck behind it can fail
	}
	return i.Images.RemoveSnapshot(ctx, id)
}

func TestRemovingASnapshotHoldsUpNoOtherSpace(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, space.Options{PoolSize: 1}), t.Context()
	slow := slowRemovals{f.backend, make(chan struct{}), make(chan struct{})}
	f.options.Backend = slow
	f.restart()
	source := f.create(protocol.SpaceOptions{})
	must(t, f.snapshot(alice, source, "large"))
	must(t, f.snapshot(alice, source, "other"))
	removed := make(chan error, 1)
	go func() { removed <- f.Images().Remove(ctx, alice, "large") }()
	<-slow.began

	for _, image := range []string{"", "other"} {
		options := protocol.SpaceOptions{Image: image}
		must(t, errOf(f.Destroy(ctx, alice, f.create(options))))
		must(t,
			errOf(f.RunOnce(ctx, alice, protocol.OneShot{Message: script("true"), Space: &options}, space.Observer{})))
	}
	eventually(t, "the pool is refilled", func() bool { return f.Stats().PoolSize > 0 })
	refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{Image: "large"})), protocol.CodeImageNotFound, "large")
	if len(removed) > 0 {
		t.Fatal("the others waited until the removal had ended")
	}
	close(slow.mayEnd)
	must(t, <-removed)
	f.holdsSnapshots(1)
}

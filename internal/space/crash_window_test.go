package space_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// pausing is a real backend that calls a test at the moments that random kills seldom hit.
type pausing struct {
	sandbox.Backend
	beforeKeep     func(id string)
	beforeSnapshot func()
	afterSnapshot  func(sandbox.Image)
}

// withPauses restarts the service on such a backend, whose hooks do nothing yet.
func (f *fixture) withPauses() *pausing {
	hooks := &pausing{
		Backend: f.backend, beforeKeep: func(string) {},
		beforeSnapshot: func() {}, afterSnapshot: func(sandbox.Image) {},
	}
	f.options.Backend = hooks
	f.restart()
	return hooks
}

type pausingSandbox struct {
	sandbox.Sandbox
	id    string
	hooks *pausing
}

func (p *pausing) Start(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	box, err := p.Backend.Start(ctx, id, spec)
	if err != nil {
		return nil, err
	}
	return pausingSandbox{box, id, p}, nil
}

func (s pausingSandbox) Keep(ctx context.Context) error {
	s.hooks.beforeKeep(s.id)
	return s.Sandbox.Keep(ctx)
}

func (s pausingSandbox) Snapshot(ctx context.Context, id string) (sandbox.Image, error) {
	s.hooks.beforeSnapshot()
	image, err := s.Sandbox.Snapshot(ctx, id)
	s.hooks.afterSnapshot(image)
	return image, err
}

func TestACrashBetweenFilesAndTheirRecordLeavesNeitherAlone(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	hooks := f.withPauses()
	whole := f.create(protocol.SpaceOptions{})

	// A start sweeps the image of such a record.
	hooks.afterSnapshot = func(image sandbox.Image) {
		if records, err := f.options.Store.SnapshotsOfImage(ctx, image.ID); len(records) != 1 || records[0].Name != "" {
			t.Errorf("a new image has the records %+v, %v", records, err)
		}
	}
	must(t, errOf(f.space(whole).Snapshot(ctx, protocol.SnapshotOptions{Name: "kept"})))
	if records, err := f.options.Store.AllSnapshots(ctx); len(records) != 1 {
		t.Errorf("one snapshot has the records %+v, %v", records, err)
	}

	cut := make(chan string, 1)
	hooks.beforeKeep = func(id string) {
		cut <- id
		runtime.Goexit()
	}
	go func() { _, _ = f.Create(ctx, alice, protocol.SpaceOptions{}) }()
	unborn := <-cut
	f.restart()
	if found, err := f.Get(ctx, alice, unborn); found.Status != protocol.SpaceDestroyed {
		t.Errorf("the space that never had files reads %q, %v", found.Status, err)
	}
	f.prints(whole, "echo alive", "alive\n")
}

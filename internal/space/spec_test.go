package space_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// retagged is a real backend on which the test decides what the name "latest" stands for.
type retagged struct {
	sandbox.Backend
	latest *atomic.Value
}

type retaggedImages struct {
	sandbox.Images
	latest *atomic.Value
}

func (r retagged) Images() sandbox.Images { return retaggedImages{r.Backend.Images(), r.latest} }

func (r retaggedImages) Resolve(ctx context.Context, name string) (string, error) {
	if id, _ := r.latest.Load().(string); name == "latest" && id != "" {
		return id, nil
	}
	return r.Images.Resolve(ctx, name)
}

func TestANewDefaultImageChangesThePoolButNoSpace(t *testing.T) {
	f := start(t, space.Options{})
	source := f.create(protocol.SpaceOptions{})
	versions := map[string]string{}
	for _, version := range []string{"1", "2"} {
		f.prints(source, "echo "+version+" > version", "")
		image, err := f.backend.running()[source].Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t, err)
		versions[version] = image.ID
	}
	latest := new(atomic.Value)
	f.options.Backend, f.options.Images.DefaultImage, f.options.PoolSize = retagged{f.backend, latest}, "latest", 2
	f.restart()
	refused(t, errOf(f.Images().DefaultID(t.Context())), protocol.CodeImageNotFound, "latest")

	latest.Store(versions["1"])
	f.awaitPool(2)
	old := f.create(protocol.SpaceOptions{})
	must(t, errOf(f.space(old).Pause(t.Context())))
	f.awaitPool(2)
	stale := f.backend.running()
	latest.Store(versions["2"])
	eventually(t, "the old image's sandboxes stop", func() bool {
		for id := range stale {
			if f.backend.running()[id] != nil {
				return false
			}
		}
		return true
	})
	f.awaitPool(2)
	f.prints(f.create(protocol.SpaceOptions{}), "cat version", "2\n")
	f.prints(old, "cat version", "1\n")
	if stats := f.Stats(); stats.PoolMisses != 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestASpaceGetsOnlyWhatTheOperatorStillGives(t *testing.T) {
	f := start(t, space.Options{
		Rules: space.Rules{
			ForbidRoot: true, Volumes: map[string]space.Volume{"data": {Path: t.TempDir(), ReadOnly: true}},
		},
	})
	ctx := t.Context()
	refused(t, errOf(f.Create(ctx, admin, protocol.SpaceOptions{User: protocol.UserRoot})),
		protocol.CodeForbidden, "--allow-root")
	refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{Volumes: []protocol.Volume{{Name: "other"}}})),
		protocol.CodeValidation, "it names data")
	made, err := infoOf(f.Create(ctx, alice, protocol.SpaceOptions{Volumes: []protocol.Volume{{Name: "data"}}}))
	must(t, err)
	want := (protocol.Volume{Name: "data", Path: "/mnt/data", ReadOnly: true})
	if len(made.Volumes) != 1 || made.Volumes[0] != want {
		t.Errorf("got %+v", made.Volumes)
	}
	f.options.Rules.Volumes = nil
	f.restart()
	refused(t, errOf(f.space(made.ID).Run(ctx, script("true"), space.Observer{})),
		protocol.CodeConflict, `no volume "data"`)
	must(t, errOf(f.space(made.ID).Update(ctx, protocol.SpaceUpdate{Name: new("renamed")})))
	must(t, errOf(f.Destroy(ctx, alice, made.ID)))
}

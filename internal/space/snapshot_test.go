package space_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) snapshot(caller space.Caller, id, name string) error {
	return errOf(f.spaceAs(caller, id).Snapshot(f.t.Context(), protocol.SnapshotOptions{Name: name}))
}

func (f *fixture) heldSnapshots() []string {
	f.t.Helper()
	ids, err := f.backend.Images().Snapshots(f.t.Context())
	must(f.t, err)
	return ids
}

func (f *fixture) holdsSnapshots(want int) {
	f.t.Helper()
	if got := f.heldSnapshots(); len(got) != want {
		f.t.Errorf("the backend holds %q, want %d snapshots", got, want)
	}
}

func (f *fixture) listsImages(caller space.Caller, want ...string) {
	f.t.Helper()
	images, err := f.Images().List(f.t.Context(), caller)
	must(f.t, err)
	var got []string
	for _, image := range images {
		if image.Kind == protocol.KindSnapshot {
			got = append(got, image.Name+"@"+image.KeyID)
		}
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("%s sees %q, want %q", caller.KeyID, got, want)
	}
}

func TestSnapshotsBelongToTheirKeyAndOutliveARestart(t *testing.T) {
	f, ctx := start(t, space.Options{PoolSize: 2}), t.Context()
	saved := protocol.SpaceOptions{Image: "team/env:v1"}
	source := f.create(protocol.SpaceOptions{})
	f.prints(source, "echo alice > who", "")
	refused(t, errOf(f.Space(ctx, bob, source)), protocol.CodeSpaceNotFound, source)
	must(t, f.snapshot(alice, source, saved.Image))
	refused(t, f.snapshot(alice, source, saved.Image), protocol.CodeConflict, "exists")
	refused(t, f.snapshot(alice, source, "host"), protocol.CodeConflict, "shared image")
	for _, name := range []string{saved.Image, saved.Image + "@alice", f.heldSnapshots()[0]} {
		if _, err := f.Create(ctx, bob, protocol.SpaceOptions{Image: name}); err == nil {
			t.Errorf("bob started from %q", name)
		}
	}
	refused(t, errOf(f.Create(ctx, bob, saved)), protocol.CodeImageNotFound, saved.Image)
	refused(t, f.Images().Remove(ctx, bob, saved.Image), protocol.CodeImageNotFound, saved.Image)
	refused(t, errOf(f.Create(ctx, admin, saved)), protocol.CodeImageNotFound, "team/env:v1@alice")
	refused(t, f.Images().Remove(ctx, alice, "host"), protocol.CodeForbidden, "admin")

	bobs, err := infoOf(f.Create(ctx, bob, protocol.SpaceOptions{}))
	must(t, err)
	must(t, f.snapshot(bob, bobs.ID, saved.Image))
	must(t, errOf(f.Destroy(ctx, alice, source)))
	f.restart()
	f.listsImages(alice, "team/env:v1@alice")
	f.listsImages(admin, "team/env:v1@bob", "team/env:v1@alice")

	child := f.create(saved)
	f.prints(child, "cat who", "alice\n")
	refused(t, f.Images().Remove(ctx, alice, saved.Image), protocol.CodeConflict, child)
	must(t, errOf(f.Destroy(ctx, alice, child)))
	f.runOnce(&saved, "test -e who")
	if f.options.Backend.Traits().VolatileLayers {
		f.awaitPool(4) // one-shots have a pool of their own
	} else {
		f.awaitPool(3)
	}
	must(t, f.Images().Remove(ctx, alice, saved.Image))
	f.awaitPool(2)
	must(t, f.Images().Remove(ctx, admin, saved.Image+"@bob"))
	f.listsImages(admin)
	f.holdsSnapshots(0)
}

func TestRacingSnapshotsKeepToTheCapAndLeaveNothing(t *testing.T) {
	f := start(t, space.Options{Images: catalog.Settings{MaxSnapshots: 2}})
	var racers sync.WaitGroup
	var id string
	for _, name := range []string{"a", "a", "b", "c"} {
		id = f.create(protocol.SpaceOptions{})
		source := id
		racers.Go(func() { _ = f.snapshot(alice, source, name) })
	}
	racers.Wait()
	f.holdsSnapshots(2)
	refused(t, f.snapshot(alice, id, "d"), protocol.CodeAtCapacity, "--max-snapshots")
	for _, name := range []string{"a", "b", "c"} {
		must(t, f.snapshot(admin, id, name))
	}
}

func TestForkTakesItsSourcesSettingsAndReleasesItsSnapshot(t *testing.T) {
	f, ctx := start(t, space.Options{Quotas: space.Quotas{MaxSpaces: 2}}), t.Context()
	options := protocol.SpaceOptions{
		Name: "source", Policy: "permissive", Env: map[string]string{"A": "1", "B": "2"},
		Metadata: map[string]any{"team": "x"}, Limits: protocol.Limits{MemoryMB: 200},
	}
	options.PolicyOverrides.Shell.BlockedPatterns = []string{"curl"}
	want, err := infoOf(f.Create(ctx, alice, options))
	must(t, err)
	fork, err := infoOf(f.space(want.ID).Fork(ctx, protocol.ForkOptions{
		Name: "copy", Env: map[string]string{"B": "3"}, TTLSeconds: new(int64(0)),
	}))
	must(t, err)
	refused(t, errOf(f.space(want.ID).Fork(ctx, protocol.ForkOptions{})), protocol.CodeAtCapacity, "--max-spaces")
	want.ID, want.Name, want.CreatedAt, want.ExpiresAt = fork.ID, "copy", fork.CreatedAt, nil
	if diff := cmp.Diff(want, fork); diff != "" {
		t.Error(diff)
	}
	f.restart()
	f.prints(fork.ID, "echo $A$B", "13\n")
	f.listsImages(admin)
	f.holdsSnapshots(1)
	must(t, errOf(f.Destroy(ctx, alice, fork.ID)))
	f.holdsSnapshots(0)
}

func TestAStartSweepsOnlyTheSnapshotsThatADeadProcessLeft(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	other, err := f.options.Dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, other.Release()) })
	byOwner := map[string]string{}
	for _, owner := range []string{"dead", other.ID, "another-database"} {
		f.prints(id, "touch "+owner, "")
		image, err := f.backend.running()[id].Snapshot(ctx, sandbox.NewSnapshotID())
		must(t, err)
		byOwner[owner] = image.ID
		if owner != "another-database" {
			must(t, f.options.Store.CreateSnapshot(ctx, store.Snapshot{
				ID: owner, Backend: f.backend.Traits().Backend, ImageID: image.ID, OwnerID: owner,
			}, 0))
		}
	}
	f.restart()
	if held := f.heldSnapshots(); len(held) != 2 || slices.Contains(held, byOwner["dead"]) {
		t.Errorf("of %v, the backend holds %q", byOwner, held)
	}
}

func TestAnExpiringSpaceLetsItsSnapshotFinishAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := start(t, space.Options{})
	hooks := f.withPauses()
	saving, other := f.create(protocol.SpaceOptions{}), f.create(protocol.SpaceOptions{})
	f.prints(saving, "echo last > words", "")
	hooks.beforeSnapshot = func() {
		f.EndLifetime(saving)
		f.EndLifetime(other)
		eventually(t, "the other is destroyed", func() bool { return !slices.Contains(f.kept(), other) })
	}
	must(t, f.snapshot(alice, saving, "saved"))
	eventually(t, "it is destroyed too", func() bool { return len(f.kept()) == 0 })
	f.prints(f.create(protocol.SpaceOptions{Image: "saved"}), "cat words", "last\n")
}

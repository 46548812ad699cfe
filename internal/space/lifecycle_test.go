package space_test

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestSpaceKeepsItsRecordFilesAndEnvironmentAcrossARestart(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	created, err := infoOf(f.Create(ctx, alice, protocol.SpaceOptions{
		Env: map[string]string{"V": "v"}, Metadata: map[string]any{"a": "1", "b": "2"},
	}))
	must(t, err)
	if created.Status != protocol.SpaceReady || created.Policy != "standard" ||
		created.Limits != protocol.DefaultLimits() ||
		created.ExpiresAt.Sub(created.CreatedAt) != 12*time.Hour {
		t.Errorf("defaults: %+v", created)
	}
	f.prints(created.ID, "echo kept > file", "")
	_, err = f.space(created.ID).Update(ctx, protocol.SpaceUpdate{
		Name: new("new"), Metadata: map[string]any{"a": nil, "c": true},
	})
	must(t, err)
	must(t, errOf(f.space(created.ID).Extend(ctx, time.Hour)))

	f.restart()
	want := created
	want.Status = protocol.SpacePaused
	want.Name = "new"
	want.Metadata = map[string]any{"b": "2", "c": true}
	want.ExpiresAt = new(created.ExpiresAt.Add(time.Hour))
	got, err := f.Get(ctx, alice, created.ID)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	f.prints(created.ID, "cat file; echo $V", "kept\nv\n")
}

func TestDestroyCancelsRunsRemovesFilesAndCanBeRepeated(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	started, ended := f.stall(ctx, id)
	first, err := f.Destroy(ctx, alice, id)
	must(t, err)
	run, err := f.Runs(alice).Get(ctx, id, started.ID)
	if run.Status != protocol.RunCancelled || !strings.Contains(ended().Events[1].Error, "destroyed") {
		t.Errorf("got %+v, %v", run, err)
	}
	if first.Status != protocol.SpaceDestroyed || len(f.kept()) != 0 || len(f.backend.running()) != 0 {
		t.Errorf("got %+v, with files %v", first, f.kept())
	}
	second, err := f.Destroy(ctx, alice, id)
	must(t, err)
	got, err := f.Get(ctx, alice, id)
	must(t, err)
	if diff := cmp.Diff([]protocol.Space{first, first}, []protocol.Space{second, got}); diff != "" {
		t.Error(diff)
	}
	refused(t, errOf(f.Space(ctx, alice, id)), protocol.CodeSpaceNotFound, "destroyed")
}

func TestAnotherKeyCannotTellThatASpaceExists(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	running, _ := f.stall(ctx, id)
	once, err := f.RunOnce(ctx, alice, protocol.OneShot{Message: script("true")}, space.Observer{})
	must(t, err)
	_, _, listErr := f.Runs(bob).List(ctx, id, space.Query{})
	_, _, onceListErr := f.Runs(bob).List(ctx, once.SpaceID, space.Query{})
	for _, err := range []error{
		listErr, onceListErr,
		errOf(f.Space(ctx, bob, id)),
		errOf(f.Get(ctx, bob, id)),
		errOf(f.Destroy(ctx, bob, id)),
		errOf(f.Runs(bob).Get(ctx, id, running.ID)),
		errOf(f.Runs(bob).Get(ctx, once.SpaceID, once.ID)),
		errOf(f.Runs(bob).Cancel(ctx, id, running.ID)),
	} {
		refused(t, err, protocol.CodeSpaceNotFound, "not found")
	}
	own, err := infoOf(f.Create(ctx, bob, protocol.SpaceOptions{}))
	must(t, err)
	refused(t, errOf(f.Runs(bob).Cancel(ctx, own.ID, running.ID)), protocol.CodeRunNotFound, running.ID)
	for caller, want := range map[space.Caller]int{alice: 1, bob: 1, admin: 2, {}: 0} {
		if page, _, err := f.List(ctx, caller, space.Query{}); len(page) != want {
			t.Errorf("%+v lists %d spaces (%v), want %d", caller, len(page), err, want)
		}
	}
	if got, err := f.Runs(admin).Get(ctx, id, running.ID); got.Status != protocol.RunRunning {
		t.Errorf("an admin got %+v, %v", got, err)
	}
}

func TestListPagesNewestFirstAndFilters(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	var ids []string
	for i, name := range []string{"a", "b", "c", "d"} {
		ids = append(ids,
			f.create(protocol.SpaceOptions{Name: name, Metadata: map[string]any{"odd": i % 2, "team": "x"}}))
	}
	must(t, errOf(f.Destroy(ctx, alice, ids[3])))
	f.stall(ctx, ids[1])
	for _, c := range []struct {
		query space.Query
		want  string
	}{
		{space.Query{}, "cba"},
		{space.Query{Limit: 2}, "cb+"},
		{space.Query{Limit: 2, Offset: 1}, "ba"},
		{space.Query{Status: "running"}, "b"},
		{space.Query{Status: "ready", Offset: 1}, "a"},
		{space.Query{Status: "destroyed"}, "d"},
		{space.Query{Metadata: map[string]string{"odd": "0", "team": "x"}}, "ca"},
		{space.Query{Metadata: map[string]string{"absent": "null"}}, ""},
	} {
		page, hasMore, err := f.List(ctx, alice, c.query)
		must(t, err)
		got := ""
		for _, each := range page {
			got += each.Name
		}
		if hasMore {
			got += "+"
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.query, got, c.want)
		}
	}
	_, _, err := f.List(ctx, alice, space.Query{Status: "redy"})
	refused(t, err, protocol.CodeValidation, "status")
}

func TestCapacityHoldsUnderContentionAndCountsOneShots(t *testing.T) {
	f, ctx := start(t, space.Options{Quotas: space.Quotas{MaxSpaces: 3}}), t.Context()
	refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{Image: "missing"})),
		protocol.CodeImageNotFound, "missing")
	once, ended := f.stall(ctx, "")
	var group sync.WaitGroup
	var made atomic.Int32
	for range 6 {
		group.Go(func() {
			if _, err := f.Create(ctx, alice, protocol.SpaceOptions{}); err != nil {
				refused(t, err, protocol.CodeAtCapacity, "--max-spaces")
			} else {
				made.Add(1)
			}
		})
	}
	group.Wait()
	if made.Load() != 2 {
		t.Fatalf("made %d spaces beside the one-shot, want 2", made.Load())
	}
	must(t, errOf(f.Runs(alice).Cancel(ctx, once.SpaceID, once.ID)))
	ended()
	for range 3 {
		must(t, errOf(f.RunOnce(ctx, alice, protocol.OneShot{Message: script("true")}, space.Observer{})))
	}
	f.create(protocol.SpaceOptions{})
	f.restart()
	refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{})), protocol.CodeAtCapacity, "3")
}

func TestSpaceExpiresWithItsFilesAlsoWhileTheServiceIsDown(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	forever := f.create(protocol.SpaceOptions{TTLSeconds: new(int64(0))})
	if got, err := f.space(forever).Extend(ctx, time.Second); err != nil || got.ExpiresAt != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	brief := f.create(protocol.SpaceOptions{TTLSeconds: new(int64(1))})
	eventually(t, "its files are gone", func() bool { return !slices.Contains(f.kept(), brief) })
	refused(t, errOf(f.Space(ctx, alice, brief)), protocol.CodeSpaceNotFound, "expired")

	second, err := infoOf(f.Create(ctx, alice, protocol.SpaceOptions{TTLSeconds: new(int64(1))}))
	must(t, err)
	f.closeNow()
	eventually(t, "its time is up", func() bool { return time.Now().After(*second.ExpiresAt) })
	f.restart()
	got, err := f.Get(ctx, alice, second.ID)
	if got.Status != protocol.SpaceDestroyed || !slices.Equal(f.kept(), []string{forever}) {
		t.Errorf("got %+v, %v, with files %v", got, err, f.kept())
	}
}

func TestCeilingsClampDefaultsAndRefuseMore(t *testing.T) {
	f := start(t, space.Options{Rules: space.Rules{Ceilings: protocol.Limits{MemoryMB: 256, CPUs: 8}}})
	ctx := t.Context()
	created, err := infoOf(f.Create(ctx, alice, protocol.SpaceOptions{}))
	must(t, err)
	if want := (protocol.Limits{MemoryMB: 256, CPUs: 1, Processes: 512, DiskMB: 2048}); created.Limits != want {
		t.Errorf("got %+v, want %+v", created.Limits, want)
	}
	greedy := protocol.SpaceOptions{Limits: protocol.Limits{MemoryMB: 257}}
	refused(t, errOf(f.Create(ctx, alice, greedy)), protocol.CodeValidation, "limits.memoryMb")
	refused(t,
		errOf(f.RunOnce(ctx, alice, protocol.OneShot{Message: script("true"), Space: &greedy}, space.Observer{})),
		protocol.CodeValidation, "space.limits.memoryMb")
	refused(t, errOf(f.space(created.ID).Update(ctx, protocol.SpaceUpdate{Limits: protocol.Limits{CPUs: 8.5}})),
		protocol.CodeValidation, "limits.cpus")
}

func TestChangedLimitsKeepTheFilesAndResizeThreadPools(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{Env: map[string]string{"GOMAXPROCS": "7", "V": "space"}})
	f.prints(id, "echo kept > file; echo $OMP_NUM_THREADS", "1\n")
	want := protocol.Limits{MemoryMB: 512, CPUs: 1.5, Processes: 100, DiskMB: 3000}
	if got, err := f.space(id).Update(ctx, protocol.SpaceUpdate{Limits: want}); got.Limits != want {
		t.Fatalf("got %+v, %v", got, err)
	}
	message := script("cat file; echo $OMP_NUM_THREADS $GOMAXPROCS $V")
	message.Operations[0].Env = map[string]string{"V": "operation"}
	if run := f.run(id, message); run.Events[0].Stdout != "kept\n2 7 operation\n" {
		t.Errorf("got %+v", run)
	}
}

func TestChangingLimitsNeverKillsARun(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	started, _ := f.stall(ctx, id)
	want := protocol.DefaultLimits()
	if _, err := f.space(id).Update(ctx, protocol.SpaceUpdate{Limits: protocol.Limits{DiskMB: 3000}}); err != nil {
		refused(t, err, protocol.CodeConflict, "run in progress")
	} else {
		want.DiskMB = 3000 // this machine's disk limit can change under a sandbox
	}
	if got, err := f.Get(ctx, alice, id); got.Limits != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if run, err := f.Runs(alice).Cancel(ctx, id, started.ID); run.Status != protocol.RunCancelled {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestScratchSpaceWorksWithNoStoreAndKeepsNothing(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	f.options.Store = nil
	f.restart()
	made, err := infoOf(f.Scratch(ctx, alice, protocol.SpaceOptions{}))
	must(t, err)
	must(t, errOf(f.space(made.ID).Files().Write(ctx, "a b", strings.NewReader("file "))))
	f.prints(made.ID, "ls", "a b\n")
	var out strings.Builder
	event, err := f.space(made.ID).Exec(ctx, space.Command{
		Argv: []string{"sh", "-c", "cat 'a b' -; exit 3"}, Stdin: strings.NewReader("\xff"), Stdout: &out,
	})
	if err != nil || event.ExitCode != 3 || event.Success || out.String() != "file \xff" || len(f.kept()) != 0 {
		t.Errorf("got %+v, %v, output %q and files %v", event, err, out.String(), f.kept())
	}
	must(t, f.backend.running()[made.ID].Guest().Close())
	refused(t, errOf(f.space(made.ID).Files().List(ctx, "", false)), protocol.CodeUnavailable, "temporary")
}

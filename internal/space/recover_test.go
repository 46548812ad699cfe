package space_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestDeadGuestFailsItsRunsAndStartsAgainOnTheSameFiles(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	_, ended := f.stall(t.Context(), id)
	must(t, f.backend.running()[id].Guest().Close())
	endsInSystemError(t, ended())
	f.prints(id, "ls", "first\n")
}

func TestCloseWaitsForRunsAndRefusesNewOnes(t *testing.T) {
	f, ctx := start(t, space.Options{PoolSize: 1}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	closed := make(chan error)
	run, err := f.space(id).Run(ctx, script("true"), space.Observer{Started: func(protocol.Run) {
		go func() { closed <- f.Close(ctx) }()
		eventually(t, "it is not ready", func() bool { return f.Ready(ctx) != nil })
		refused(t, errOf(f.Create(ctx, alice, protocol.SpaceOptions{})), protocol.CodeUnavailable, "shutting down")
	}})
	must(t, <-closed)
	if !run.Succeeded() {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestCloseEndsRunsThatOutlastItsGracePeriod(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	lasting, _ := f.stall(ctx, f.create(protocol.SpaceOptions{}))
	once, _ := f.stall(ctx, "")
	f.restart()
	for _, started := range []protocol.Run{lasting, once} {
		run, err := f.Runs(alice).Get(ctx, started.SpaceID, started.ID)
		must(t, err)
		endsInSystemError(t, run)
	}
}

func TestStartRemovesTheFilesOfDestroyedSpacesAndOfNoOthers(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	live, destroyed := f.create(protocol.SpaceOptions{}), f.create(protocol.SpaceOptions{})
	must(t, errOf(f.Destroy(ctx, alice, destroyed)))
	const ofAnotherDatabase = "spc_unknown"
	for _, id := range []string{destroyed, ofAnotherDatabase} {
		stray, err := f.backend.Start(ctx, id, sandbox.Spec{Image: sandbox.HostImage, Limits: protocol.DefaultLimits()})
		must(t, err)
		must(t, stray.Keep(ctx))
		must(t, stray.Stop(ctx))
	}
	f.restart()
	if kept := f.kept(); len(kept) != 2 || !slices.Contains(kept, live) || !slices.Contains(kept, ofAnotherDatabase) {
		t.Errorf("files %v, want those of %s and %s", kept, live, ofAnotherDatabase)
	}
}

func TestSpaceWhoseFilesAreMissingDoesNotStartEmpty(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	f.restart()
	must(t, f.backend.Remove(ctx, id))
	f.restart()
	refused(t, errOf(f.space(id).Run(ctx, script("true"), space.Observer{})), protocol.CodeConflict, "--data-dir")
	must(t, errOf(f.Destroy(ctx, alice, id)))
}

func TestRunOfAKilledProcessReadsAsAnErrorAndItsSpaceLivesOn(t *testing.T) {
	storetest.NeedsFile(t)
	const dirVariable, marker = "SPACE_TEST_VICTIM_DIR", "stalled "
	if dir := os.Getenv(dirVariable); dir != "" {
		f := startIn(t, dir, space.Options{})
		started, ended := f.stall(t.Context(), f.create(protocol.SpaceOptions{}))
		fmt.Println(marker+started.SpaceID, started.ID)
		ended()
		return
	}
	dir, ctx := t.TempDir(), t.Context()
	bystander := startIn(t, dir, space.Options{})
	victim := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), dirVariable+"="+dir)
	out, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	said := bufio.NewReader(out)
	line, _ := said.ReadString('\n')
	ids := strings.Fields(strings.TrimPrefix(line, marker))
	if !strings.HasPrefix(line, marker) {
		rest, _ := io.ReadAll(said)
		t.Fatalf("the other process ended with %v:\n%s%s", victim.Wait(), line, rest)
	}

	bystander.restart()
	if run, err := bystander.Runs(alice).Get(ctx, ids[0], ids[1]); run.Status != protocol.RunRunning {
		t.Errorf("while its process lives: %+v, %v", run, err)
	}
	bystander.closeNow()
	must(t, victim.Process.Kill())
	_ = victim.Wait() // it reports the kill

	f := startIn(t, dir, space.Options{})
	run, err := f.Runs(alice).Get(ctx, ids[0], ids[1])
	must(t, err)
	endsInSystemError(t, run)
	f.prints(ids[0], "ls; cat first", "first\nfirst\n")
}

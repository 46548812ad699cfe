package docker_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/wire"
)

// doomedDir makes a test play an owner on that data directory, until it is killed.
const doomedDir = "SPACES_TEST_DOOMED_DIR"

func newDir(t *testing.T) datadir.Dir {
	dir, err := datadir.Open(t.TempDir())
	must(t, err)
	return dir
}

// containersOf maps the ids of an installation's sandboxes to their containers.
func containersOf(t *testing.T, dir datadir.Dir) map[string]container.Summary {
	own := make(client.Filters).Add("label", "agent-spaces.installation="+dockertest.Installation(t, dir))
	listed, err := dockertest.Client(t).ContainerList(t.Context(), client.ContainerListOptions{All: true, Filters: own})
	must(t, err)
	found := map[string]container.Summary{}
	for _, item := range listed.Items {
		found[item.Labels["agent-spaces.id"]] = item
	}
	return found
}

func playDoomedOwner(t *testing.T, dir datadir.Dir, runtime string) {
	backend := dockertest.Under(runtime)(t, dir, dockertest.Owner(t, dir))
	spec := defaultSpec(t, backend)
	kept := start(t, backend, "kept", spec)
	must(t, kept.Keep(t.Context()))
	kept.leaveSleeper()
	spec.ReadOnly = true // so that it has a volume to leave as well
	start(t, backend, "stray", spec).leaveSleeper()
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func killAnOwnerOf(t *testing.T, dir datadir.Dir) {
	self, err := os.Executable()
	must(t, err)
	child := exec.CommandContext(t.Context(), self, "-test.run", "^"+t.Name()+"$")
	child.Env = append(os.Environ(), doomedDir+"="+string(dir), nativetest.PrebuiltGuest+"="+nativetest.GuestPath(t))
	_, err = child.StdinPipe()
	must(t, err)
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	printed := bufio.NewReader(stdout)
	if line, _ := printed.ReadString('\n'); line != "ready\n" {
		rest, _ := io.ReadAll(printed)
		t.Fatalf("the owner printed %s%s", line, rest)
	}
	must(t, child.Process.Kill())
	_ = child.Wait() // it reports the kill
}

func TestAKilledOwnersKeptProcessesGoOnAndItsStraysGo(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		if dir := os.Getenv(doomedDir); dir != "" {
			playDoomedOwner(t, datadir.Dir(dir), runtime)
			return
		}
		open, dir, api := dockertest.Under(runtime), newDir(t), dockertest.Client(t)
		living := open(t, dir, dockertest.Owner(t, dir))
		neighbour := start(t, living, "neighbour", defaultSpec(t, living))
		killAnOwnerOf(t, dir)

		stray := containersOf(t, dir)["stray"]
		expecttest.Polling(50*time.Millisecond, time.Minute)(t, "the stray's guest has ended by itself", func() bool {
			found, err := api.ContainerInspect(t.Context(), stray.ID, client.ContainerInspectOptions{})
			must(t, err)
			return !found.Container.State.Running || runtime == dockertest.GVisor && found.Container.RestartCount > 0
		})

		elsewhere := newDir(t)
		foreign := open(t, elsewhere, dockertest.Owner(t, elsewhere))
		must(t, foreign.Remove(t.Context(), "kept"))
		if kept, err := foreign.Kept(t.Context()); len(kept) != 0 || err != nil || len(containersOf(t, dir)) != 3 {
			t.Fatalf("another installation sees %q, %v, and left %d of 3 containers",
				kept, err, len(containersOf(t, dir)))
		}

		// This Open sweeps, and its end purges the installation, so the neighbour stops first.
		heir := open(t, dir, dockertest.Owner(t, dir))
		defer func() {
			must(t, neighbour.Stop(t.Context()))
			must(t, living.Close())
		}()
		if _, left := containersOf(t, dir)["stray"]; left {
			t.Error("the stray is still there")
		}
		if _, err := api.VolumeInspect(t.Context(), stray.Labels["agent-spaces.workspace"],
			client.VolumeInspectOptions{}); err == nil {
			t.Error("the stray's volume is still there")
		}
		if _, err := os.Stat(dir.Path("owners", stray.Labels["agent-spaces.owner"])); err == nil {
			t.Error("the dead owner's directory is still there")
		}
		neighbour.expect("echo alive", "alive")
		kept, err := heir.Kept(t.Context())
		must(t, err)
		if !slices.Equal(kept, []string{"kept"}) {
			t.Errorf("kept %q", kept)
		}
		start(t, heir, "kept", defaultSpec(t, heir)).expect(sleepers, "1")
	})
}

func TestWhatADeadNativeOwnerRecordedIsLeftForThatBackend(t *testing.T) {
	dir := newDir(t)
	record := dir.Path("owners", "native", "cgroups")
	must(t, os.MkdirAll(dir.Path("owners", "native"), 0o700))
	must(t, os.WriteFile(record, nil, 0o600))
	dockertest.Open(t, dir, dockertest.Owner(t, dir))
	_, err := os.Stat(record)
	must(t, err)
}

func TestHangingUpLeavesProcessesAndStoppingEndsThem(t *testing.T) {
	dir := newDir(t)
	backend := dockertest.Open(t, dir, dockertest.Owner(t, dir))
	spec := defaultSpec(t, backend)
	spec.Limits.DiskMB = 32
	current := start(t, backend, "kept", spec)
	must(t, current.Keep(t.Context()))
	current.leaveSleeper()
	for range 2 {
		current.hangUp()
		current = start(t, backend, "kept", spec)
		current.expect(sleepers, "1")
	}

	asked := make(chan string, 16)
	current.Guest().Serve(
		guestclient.Handlers{wire.Lookup: func(_ context.Context, request wire.Request, _ *wire.Stream) (any, error) {
			asked <- request.Target.Host
			return wire.Ports{443}, nil
		}})
	current.expect("getent hosts later.test | grep -c ^127.64", "1")
	if len(asked) == 0 {
		t.Error("the guest did not ask over its new connection")
	}
	// The guest then kills everything, which must spare the process that carries the connection.
	if exit, printed := current.run("head -c 20M /dev/zero > a; head -c 20M /dev/zero > b; sleep 100"); !exit.DiskFull {
		t.Errorf("got %+v, %q", exit, printed)
	}
	current.expect("rm a b; "+sleepers, "0")

	current.leaveSleeper()
	must(t, current.Stop(t.Context()))
	temporary := start(t, backend, "temporary", spec)
	temporary.hangUp()
	_, err := backend.Kept(t.Context()) // which waits for the background
	must(t, err)
	if left := containersOf(t, dir); len(left) != 1 {
		t.Errorf("these are left: %v", left)
	}
	start(t, backend, "kept", spec).expect(sleepers, "0")
}

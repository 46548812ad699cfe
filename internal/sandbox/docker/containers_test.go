package docker_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed testdata/knock.py
var knock string

// temporaryName names an image that goes after all that the test makes later.
func temporaryName(t *testing.T) string {
	name, api := "spaces-test:"+rand.Text(), dockertest.Client(t)
	t.Cleanup(func() {
		_, err := api.ImageRemove(context.Background(), name, client.ImageRemoveOptions{})
		must(t, err)
	})
	return name
}

func TestTheWorkloadCannotReachTheGuest(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		dir := newDir(t)
		backend := dockertest.Under(runtime)(t, dir, dockertest.Owner(t, dir))
		spec := defaultSpec(t, backend)
		for _, spec.Root = range []bool{false, true} {
			spec.Sudo = spec.Root
			if spec.Root && backend.Traits().OwnKernel {
				break // gVisor does not guard a first process from root
			}
			space := start(t, backend, "knocking", spec)
			space.expect("python3 - <<'END'\n"+knock+"END", "")
			space.run("touch /dev/shm/same; for signal in $(seq 64); do kill -$signal 1; done; kill -9 -1")
			space.expect("ls /dev/shm; grep ^Seccomp: /proc/self/status | cut -f2", "same\n2")
		}
	})
}

func TestRootInstallsPackagesWithinTheDiskLimit(t *testing.T) {
	backend := dockertest.Backend(t)
	spec := defaultSpec(t, backend)
	spec.Sudo, spec.Root, spec.Limits.DiskMB = true, true, 32
	space := start(t, backend, "root", spec)
	space.expect(`mkdir -p p/DEBIAN p/usr/share; echo installed > p/usr/share/probe
		printf 'Package: probe\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' > p/DEBIAN/control
		{ dpkg-deb -b p p.deb && apt-get install -y ./p.deb; } > log 2>&1 || cat log; cat /usr/share/probe`,
		"installed")
	exit, printed := space.run("for i in $(seq 40); do head -c 4M /dev/zero > /opt/fill$i || exit; done; sleep 200")
	if !exit.DiskFull || exit.TimedOut {
		t.Errorf("got %+v, %q", exit, printed)
	}
	space.expect("rm /opt/fill*", "")
	space.expect("head -c 16M /dev/zero > /opt/fits && echo fits", "fits")
}

func TestSpacesDoNotShareAProcessLimitAndTheGuestSurvivesIt(t *testing.T) {
	backend := dockertest.Backend(t)
	spec := defaultSpec(t, backend)
	spec.Limits.Processes = 16
	first, second := start(t, backend, "first", spec), start(t, backend, "second", spec)
	for _, space := range []box{first, second} {
		space.expect("for i in $(seq 10); do sleep 300 & done; set -- $(jobs -p); echo $#", "10")
	}

	// With the limit used up, many calls at once would have the guest make threads.
	spec.Limits.Processes = 10
	must(t, first.SetLimits(t.Context(), spec.Limits))
	var calls sync.WaitGroup
	for range 100 {
		calls.Go(func() {
			_, err := first.Guest().Stat(t.Context(), "/workspace")
			if err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if _, printed := first.run("echo ran"); !strings.Contains(printed, "killed 10 background") {
		t.Errorf("the lower limit did not bind: %q", printed)
	}
}

func TestManySmallHogsDieBeforeTheGuest(t *testing.T) {
	backend := dockertest.Backend(t)
	spec := defaultSpec(t, backend)
	spec.Limits.MemoryMB = 24
	space := start(t, backend, "hogs", spec)
	exit, printed := space.run(
		"for i in $(seq 100); do (printf -v x %400000s; sleep 1) & done 2>/dev/null; wait; exit 1")
	if !exit.OutOfMemory {
		t.Errorf("got %+v, %.200q", exit, printed)
	}
	must(t, space.Guest().Ping(t.Context()))
}

func TestAnImageGivesItsEnvironmentAndNoSurprises(t *testing.T) {
	name := temporaryName(t)
	backend := dockertest.Backend(t)
	files := map[string][]byte{
		"data/given": []byte("given\n"),
		"etc/passwd": []byte("root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh"),
	}
	dockertest.Derive(t, backend.Traits().DefaultImage, name, files, `ENV GREETING="a \"b\" \$c" HOME=/root`,
		`ENTRYPOINT ["/bin/false"]`, "USER nobody", "WORKDIR /data",
		"HEALTHCHECK --interval=1s CMD sleep 300", "VOLUME /data /workspace")
	first := start(t, backend, "first", specOf(t, backend, name))
	first.expect(`echo "$GREETING" $HOME; id -un; echo made > made; getent hosts $(hostname) | grep -c 127.0.0.1`,
		"a \"b\" $c /home/agent\nagent\n1")
	saved, err := first.Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	second := start(t, backend, "second", sandbox.Spec{Image: saved.ID, Limits: protocol.DefaultLimits()})
	second.expect(`cat made /data/given; echo "$GREETING"; `+sleepers, "made\ngiven\na \"b\" $c\n0")
}

func TestAnImageOfOneStaticProgramWorks(t *testing.T) {
	name := temporaryName(t)
	backend := dockertest.Backend(t)
	program, err := os.ReadFile(nativetest.GuestPath(t))
	must(t, err)
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, archive.WriteHeader(&tar.Header{Name: "program", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	must(t, errors.Join(err, archive.Close()))
	_, err = backend.Images().Import(t.Context(), &packed, name, func(string, int64, int64) {})
	must(t, err)

	space := start(t, backend, "bare", specOf(t, backend, name))
	var printed strings.Builder
	_, err = space.Guest().Exec(t.Context(), guestclient.Command{Argv: []string{"/program"}, Stderr: &printed})
	if err != nil || !strings.Contains(printed.String(), "runs inside a space") {
		t.Errorf("got %q, %v", printed.String(), err)
	}
	for _, dir := range []string{"/workspace", "/home/agent", "/tmp"} {
		must(t, space.Guest().Mkdir(t.Context(), dir+"/made", 0o755))
	}
}

func TestAReadOnlyWorkspaceTakesMountsAndIsInSnapshots(t *testing.T) {
	backend, shared := dockertest.Backend(t), t.TempDir()
	must(t,
		errors.Join(os.Chmod(shared, 0o777), os.WriteFile(filepath.Join(shared, "given"), []byte("given\n"), 0o644)))
	spec := defaultSpec(t, backend)
	writable := start(t, backend, "kept", spec)
	must(t, writable.Keep(t.Context()))
	writable.expect("echo made > made", "")
	must(t, writable.Stop(t.Context()))

	sealed := spec
	sealed.ReadOnly, sealed.Mounts = true, sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/workspace/a/b"}})
	space := start(t, backend, "kept", sealed)
	space.expect("cat made a/b/given; touch f a/b/f 2>&1 | grep -c Read-only", "made\ngiven\n2")
	saved, err := space.Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	spec.Image = saved.ID
	start(t, backend, "copy", spec).expect("cat made; touch f", "made")
}

func TestWhatCannotWorkIsExplainedAtOpen(t *testing.T) {
	dir := newDir(t)
	sound := dockertest.Options(t, dir, dockertest.Owner(t, dir), "")
	must(t, os.WriteFile(dir.Path("script"), []byte("#!/bin/sh\n"), 0o755))
	for want, spoil := range map[string]func(*docker.Options){
		`no runtime "nope"`: func(o *docker.Options) { o.Runtime = "nope" },
		"beside spaces":     func(o *docker.Options) { o.GuestPath = dir.Path("missing") },
		"GOOS=linux":        func(o *docker.Options) { o.GuestPath = dir.Path("script") },
		"CGO_ENABLED=0":     func(o *docker.Options) { o.GuestPath = "/bin/sh" },
	} {
		options := sound
		spoil(&options)
		_, err := docker.Open(t.Context(), options)
		refusal, ok := errors.AsType[*protocol.Error](err)
		if !ok || refusal.Code != protocol.CodeUnavailable || !strings.Contains(refusal.Message, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

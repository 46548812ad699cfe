package docker_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestSourcesThatNoSpaceMayHaveAreRefused(t *testing.T) {
	dir, open := newDir(t), t.TempDir()
	backend := dockertest.Open(t, dir, dockertest.Owner(t, dir))
	pipe, link := filepath.Join(open, "pipe"), filepath.Join(open, "link")
	must(t, errors.Join(syscall.Mkfifo(pipe, 0o600), os.Symlink(t.TempDir(), link)))
	spec := defaultSpec(t, backend)
	for source, want := range map[string]string{
		string(dir): "overlaps the data directory", dir.Path("docker-installation"): "overlaps the data directory",
		pipe: "only a directory or a regular file", link: "reached by a link",
	} {
		spec.Mounts = sandbox.MountsOf([]sandbox.Mount{
			{Source: open, Target: "/mnt/open"}, {Source: source, Target: "/mnt/other", ReadOnly: true},
		})
		_, err := backend.Start(t.Context(), "refused", spec)
		wantError(t, err, want)
	}
}

func TestSparseFilesCannotSwellIntoTheEnginesDisk(t *testing.T) {
	t.Run("AsTheEngineIs", func(t *testing.T) { checkSparseFiles(t, func(sandbox.Backend) {}) })
	t.Run("AsOnContainerd", func(t *testing.T) { checkSparseFiles(t, docker.DistrustSizes) })
}

func checkSparseFiles(t *testing.T, adjust func(sandbox.Backend)) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		dir := newDir(t)
		owner := dockertest.Owner(t, dir)
		spec := defaultSpec(t, dockertest.Under(runtime)(t, dir, owner))
		backend, err := docker.Open(t.Context(), dockertest.Options(t, dir, owner, runtime))
		must(t, err)
		t.Cleanup(func() { must(t, backend.Close()) })
		adjust(backend)
		spec.Limits.DiskMB = 32
		space := start(t, backend, "sparse", spec)
		must(t, space.Keep(t.Context()))
		t.Cleanup(func() { must(t, backend.Remove(context.Background(), "sparse")) })
		space.expect("truncate -s 30M a /var/tmp/b", "")
		_, err = space.Snapshot(t.Context(), sandbox.NewSnapshotID())
		wantError(t, err, "over its disk limit")

		space.expect("rm /var/tmp/b; ln a b", "")
		made, err := space.Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t, err)
		must(t, backend.Images().RemoveSnapshot(t.Context(), made.ID))

		space.expect("rm a b", "")
		space.expect("truncate -s 30M $(seq 40)", "")
		must(t, space.Stop(t.Context()))
		moved := spec
		moved.ReadOnly = true
		_, err = backend.Start(t.Context(), "sparse", moved)
		wantError(t, err, "raise its disk limit")
		start(t, backend, "sparse", spec).expect("ls | wc -l", "40")
	})
}

func TestASnapshotAfterAReconnectionLeavesProcessesRunning(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		dir := newDir(t)
		backend := dockertest.Under(runtime)(t, dir, dockertest.Owner(t, dir))
		spec := defaultSpec(t, backend)
		for _, spec.Root = range []bool{false, true} {
			spec.Sudo = spec.Root
			first := start(t, backend, "rejoined", spec)
			must(t, first.Keep(t.Context()))
			first.leaveSleeper()
			first.hangUp()

			space := start(t, backend, "rejoined", spec)
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			made, err := space.Snapshot(ctx, sandbox.NewSnapshotID())
			cancel()
			must(t, err)
			space.expect(sleepers+"; grep -l '^State:.T' /proc/[0-9]*/status", "1")
			must(t, errors.Join(space.Stop(t.Context()), backend.Remove(t.Context(), "rejoined"),
				backend.Images().RemoveSnapshot(t.Context(), made.ID)))
		}
	})
}

package docker_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/protocol"
)

// A site is a data directory with an engine of its own, and an image that is quick to import.
type site struct {
	*testing.T
	*dockertest.Engine
	dir     datadir.Dir
	runtime string
	backend sandbox.Backend
	spec    sandbox.Spec
}

func newSite(t *testing.T, runtime string) *site {
	program, err := os.ReadFile("/bin/busybox")
	if err != nil {
		t.Skip("needs a static /bin/busybox")
	}
	s := &site{T: t, Engine: dockertest.PrivateEngine(t), dir: newDir(t), runtime: runtime}
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, archive.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	must(t, errors.Join(err, archive.Close()))
	s.open()
	t.Cleanup(func() { must(t, s.backend.Close()) })
	image, err := s.backend.Images().Import(t.Context(), &packed, "busybox", func(string, int64, int64) {})
	must(t, err)
	s.spec = sandbox.Spec{Image: image.ID, Limits: protocol.DefaultLimits()}
	return s
}

func (s *site) open() {
	var err error
	s.backend, err = docker.Open(s.Context(), dockertest.Options(s, s.dir, dockertest.Owner(s, s.dir), s.runtime))
	must(s, err)
}

// startKept returns a kept sandbox whose file f holds its id.
func (s *site) startKept(id string) box {
	s.Helper()
	kept := start(s.T, s.backend, id, s.spec)
	must(s, kept.Keep(s.Context()))
	kept.expect("echo "+id+" > f", "")
	return kept
}

func (s *site) expectFile(id, image, want string) {
	s.Helper()
	spec := s.spec
	spec.Image = image
	space := start(s.T, s.backend, id, spec)
	space.expect("cat f", want)
	must(s, space.Stop(s.Context()))
}

func (s *site) expectKept(want ...string) {
	s.Helper()
	if kept, err := s.backend.Kept(s.Context()); err != nil || !slices.Equal(kept, want) {
		s.Fatalf("kept are %q, %v; want %q", kept, err, want)
	}
}

func (s *site) pruneAll() {
	s.Helper()
	s.Docker("system", "prune", "--all", "--volumes", "--force")
}

func TestAPruneSparesSpacesAndSnapshotsWithNoServerAndAfterARestart(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		s := newSite(t, runtime)
		paused, running, source := s.startKept("paused"), s.startKept("running"), s.startKept("source")
		snapshot, err := source.Snapshot(t.Context())
		must(t, errors.Join(err, source.Stop(t.Context()), s.backend.Remove(t.Context(), "source"), paused.Stop(t.Context())))
		running.hangUp()
		must(t, s.backend.Close())
		s.pruneAll()
		s.Restart()
		s.pruneAll()

		s.open()
		s.expectKept("paused", "running")
		if ids, err := s.backend.(sandbox.Survivors).Running(t.Context()); err != nil || len(ids) > 0 {
			t.Errorf("after a restart these pass for having processes: %q, %v", ids, err)
		}
		s.expectFile("paused", s.spec.Image, "paused")
		moved := s.spec
		moved.ReadOnly = true
		space := start(t, s.backend, "running", moved)
		space.expect("cat f; ls -A /tmp", "running")
		must(t, space.Stop(t.Context()))
		s.expectFile("copy", snapshot.ID, "source")

		must(t, errors.Join(s.backend.Remove(t.Context(), "paused"), s.backend.Remove(t.Context(), "running")))
		s.expectKept()
		must(t, s.backend.Images().RemoveSnapshot(t.Context(), snapshot.ID))
		if left := containersOf(t, s.dir); len(left) > 0 {
			t.Errorf("these are left: %v", left)
		}
		if _, err := dockertest.Client(t).ImageInspect(t.Context(), snapshot.ID); err == nil {
			t.Error("the snapshot's image is left")
		}
	})
}

// Earlier releases left a paused space as a stopped container, and a snapshot with none.
func TestWhatWasLeftOpenToAPruneIsProtectedByTheNextCommand(t *testing.T) {
	s := newSite(t, "")
	space := s.startKept("stopped")
	snapshot, err := space.Snapshot(t.Context())
	must(t, errors.Join(err, space.Stop(t.Context()), s.backend.Close()))
	for id, found := range containersOf(t, s.dir) {
		if id != "stopped" {
			s.Docker("rm", "--force", found.ID)
			continue
		}
		s.Docker("update", "--restart", "no", found.ID)
		s.Docker("stop", found.ID)
		s.Docker("rename", found.ID, "spaces-stopped-abcdefgh.kept")
	}

	s.open()
	must(t, s.backend.Close())
	s.Restart()
	s.pruneAll()
	s.open()
	s.expectFile("stopped", s.spec.Image, "stopped")
	s.expectFile("copy", snapshot.ID, "stopped")
}

func TestPausingAndResumingLeavesAPruneNoMoment(t *testing.T) {
	s := newSite(t, "")
	plain, mounted, source := s.spec, s.spec, filepath.Join(t.TempDir(), "source")
	must(t, os.Mkdir(source, 0o755))
	mounted.Mounts = sandbox.MountsOf([]sandbox.Mount{{Source: source, Target: "/mnt"}})
	s.spec = mounted
	must(t, s.startKept("mounted").Stop(t.Context()))
	s.spec = plain
	must(t, s.startKept("plain").Stop(t.Context()))
	api, done, pruned := dockertest.Client(t), make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			_, err := api.ContainerPrune(t.Context(), client.ContainerPruneOptions{})
			select {
			case <-done:
				pruned <- err
				return
			default:
			}
		}
	}()
	defer func() {
		close(done)
		must(t, <-pruned)
	}()
	for range 2 {
		s.expectFile("plain", plain.Image, "plain")
	}
	must(t, errors.Join(os.Remove(source), os.Mkdir(source, 0o755), os.WriteFile(filepath.Join(source, "f"), []byte("replaced"), 0o644)))
	start(t, s.backend, "mounted", mounted).expect("cat f /mnt/f", "mounted\nreplaced")
}

func TestWhatWasAcknowledgedSurvivesAPowerFailure(t *testing.T) {
	underEachRuntime(t, func(t *testing.T, runtime string) {
		s := newSite(t, runtime)
		cutPower := func(space box) {
			space.hangUp()
			s.CutPower()
			must(t, s.backend.Close())
			s.open()
		}
		space := start(t, s.backend, "new", s.spec)
		must(t, space.Keep(t.Context()))
		cutPower(space)
		s.expectKept("new")

		space = start(t, s.backend, "new", s.spec)
		space.expect("echo saved > f", "")
		snapshot, err := space.Snapshot(t.Context())
		must(t, err)
		space.expect("echo synced | dd of=f conv=fsync 2>/dev/null", "")
		cutPower(space)
		s.expectFile("new", s.spec.Image, "synced")
		s.expectFile("copy", snapshot.ID, "saved")
	})
}

package docker_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
		snapshot, err := source.Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t,
			errors.Join(err, source.Stop(t.Context()),
				s.backend.Remove(t.Context(), "source"), paused.Stop(t.Context())))
		running.hangUp()
		must(t, s.backend.Close())
		s.pruneAll()
		s.Restart()
		s.pruneAll()

		s.open()
		s.expectKept("paused", "running")
		for _, id := range []string{"paused", "running"} {
			if status, err := s.backend.Inspect(t.Context(), id); err != nil || status.Running {
				t.Errorf("after a restart %s passes for having processes: %+v, %v", id, status, err)
			}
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
		if left := s.imageOf(snapshot.ID); left != nil {
			t.Errorf("the snapshot's image is left: %v", left)
		}
	})
}

// imageOf returns the engine's id for a snapshot's image, and then its tag, or nil.
func (s *site) imageOf(snapshotID string) []string {
	s.Helper()
	all, err := dockertest.Client(s.T).ImageList(s.Context(), client.ImageListOptions{})
	must(s, err)
	for _, image := range all.Items {
		for _, tag := range image.RepoTags {
			if strings.HasSuffix(tag, snapshotID) {
				return []string{image.ID, tag}
			}
		}
	}
	return nil
}

func TestASnapshotThatIsStoredUnderItsImagesIDWorks(t *testing.T) {
	s := newSite(t, "")
	snapshot, err := s.startKept("source").Snapshot(t.Context(), sandbox.NewSnapshotID())
	must(t, err)
	image := s.imageOf(snapshot.ID)
	s.Docker("tag", image[0], strings.Replace(image[1], snapshot.ID, "JBSWY3DPEHPK3PXPJBSWY3DPEH", 1))
	s.Docker("rmi", image[1])
	if held, err := s.backend.Images().Snapshots(t.Context()); !slices.Equal(held, image[:1]) {
		t.Errorf("got %q, %v, want %s", held, err, image[0])
	}
	s.expectFile("copy", image[0], "source")
	must(t, s.backend.Images().RemoveSnapshot(t.Context(), image[0]))
	if held, err := s.backend.Images().Snapshots(t.Context()); len(held) > 0 || err != nil {
		t.Errorf("after the removal got %q, %v", held, err)
	}
}

func TestASweepRemovesTheSnapshotOfAMoveThatWasCutShort(t *testing.T) {
	s := newSite(t, "")
	source, named := s.startKept("source"), sandbox.NewSnapshotID()
	for _, id := range []string{named, sandbox.NewSnapshotID() + ".move.dead"} {
		_, err := source.Snapshot(t.Context(), id)
		must(t, err)
	}
	must(t, s.backend.Sweep(t.Context()))
	if held, err := s.backend.Images().Snapshots(t.Context()); !slices.Equal(held, []string{named}) {
		t.Errorf("got %q, %v, want only %s", held, err, named)
	}
}

// Earlier releases left a paused space as a stopped container, and a snapshot with none.
func TestWhatWasLeftOpenToAPruneIsProtectedByTheNextCommand(t *testing.T) {
	s := newSite(t, "")
	space := s.startKept("stopped")
	snapshot, err := space.Snapshot(t.Context(), sandbox.NewSnapshotID())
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
	must(t, errors.Join(os.Remove(source), os.Mkdir(source, 0o755),
		os.WriteFile(filepath.Join(source, "f"), []byte("replaced"), 0o644)))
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
		snapshot, err := space.Snapshot(t.Context(), sandbox.NewSnapshotID())
		must(t, err)
		space.expect("echo synced | dd of=f conv=fsync 2>/dev/null", "")
		cutPower(space)
		s.expectFile("new", s.spec.Image, "synced")
		s.expectFile("copy", snapshot.ID, "saved")
	})
}

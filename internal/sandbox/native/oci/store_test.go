package oci

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/protocol"
)

var must = layertest.Must

func newStore(t *testing.T) *Store {
	dir := layertest.TempDir(t)
	store, err := Open(filepath.Join(dir, "images"), Owner{}, filepath.Join(dir, "scratch"))
	must(t, err)
	t.Cleanup(func() { store.Trash.Wait() })
	return store
}

func importArchive(t *testing.T, s *Store, name string, archive []byte) Image {
	t.Helper()
	image, err := s.Import(t.Context(), bytes.NewReader(archive), name, nil)
	must(t, err)
	return image
}

func wantError(t *testing.T, err error, code protocol.Code, text string) {
	t.Helper()
	fit := (*protocol.Error)(nil)
	if !errors.As(err, &fit) || fit.Code != code || !strings.Contains(fit.Message, text) {
		t.Errorf("got %#v, want %s with %q", err, code, text)
	}
}

func wantStored(t *testing.T, s *Store, names, images, layers int) {
	t.Helper()
	s.Trash.Wait()
	for dir, want := range map[string]int{
		string(s.names): names, filepath.Join(s.dir, imagesDir): images,
		filepath.Join(s.dir, layersDir): layers, s.scratch: 0,
	} {
		if found, err := os.ReadDir(dir); len(found) != want || ignoreMissing(err) != nil {
			t.Errorf("%s holds %v (%v), want %d", filepath.Base(dir), found, err, want)
		}
	}
}

func use(t *testing.T, s *Store, name string) *Lease {
	t.Helper()
	id, err := s.Resolve(name)
	must(t, err)
	lease, err := s.Use(id)
	must(t, err)
	t.Cleanup(func() { must(t, lease.Close()) })
	return lease
}

func wantFiles(t *testing.T, lease *Lease, want ...string) {
	t.Helper()
	if got := layertest.Describe(t, lease.Root); !slices.Equal(got, want) {
		t.Errorf("the image holds %q, want %q", got, want)
	}
}

func TestNamesAreDockers(t *testing.T) {
	s := newStore(t)
	_, err := s.Resolve("py:3")
	wantError(t, err, protocol.CodeImageNotFound, `image "py:3" not found; try: spaces image pull py:3`)
	must(t, errors.Join(s.Collect(), s.Unpin("nobody")))
	if _, err := os.Stat(s.dir); err == nil {
		t.Error("reading an empty store made its directory")
	}

	archive := layertest.Tar(t, "a=123")
	image := importArchive(t, s, "docker.io/library/py", archive)
	for _, name := range []string{"py", "py:latest", "library/py", "index.docker.io/library/py:latest"} {
		if id, err := s.Resolve(name); id != image.ID {
			t.Errorf("Resolve(%q) = %q, %v", name, id, err)
		}
	}
	list, err := s.List()
	if len(list) != 1 || list[0].Name != "py:latest" || list[0].Size != 3 || list[0].CreatedAt.IsZero() {
		t.Errorf("List() = %+v, %v", list, err)
	}
	if info, err := os.Stat(s.dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is not private: %v, %v", info, err)
	}
	for _, name := range []string{"", "host", "library/host:latest", "Upper", "../x", "a@" + image.ID} {
		_, err := s.Import(t.Context(), bytes.NewReader(archive), name, nil)
		wantError(t, err, protocol.CodeValidation, "name")
	}
	_, err = s.Resolve(image.ID)
	wantError(t, err, protocol.CodeImageNotFound, "not found")
	_, err = s.Use("../" + layersDir)
	wantError(t, err, protocol.CodeImageNotFound, "no longer here")
}

func TestPinnedImageKeepsItsLastName(t *testing.T) {
	s, archive := newStore(t), layertest.Tar(t, "a=1")
	image := importArchive(t, s, "one", archive)
	importArchive(t, s, "two", archive)
	must(t, s.Pin(image.ID, "space a/b"))
	must(t, s.Remove("two"))
	wantError(t, s.Remove("one"), protocol.CodeConflict, "space a/b")

	importArchive(t, s, "one", layertest.Tar(t, "a=2"))
	wantStored(t, s, 1, 2, 2)
	must(t, s.Unpin("space a/b"))
	wantStored(t, s, 1, 1, 1)
	wantError(t, s.Pin(image.ID, "late"), protocol.CodeImageNotFound, "no longer here")
	wantError(t, s.Remove("two"), protocol.CodeImageNotFound, "not found")
}

func TestTheLastToNeedAnImageDoesNotWaitForItsDeletion(t *testing.T) {
	s, mayDelete := newStore(t), make(chan struct{})
	s.Trash.Remove = func(path string) error {
		<-mayDelete
		return os.RemoveAll(path)
	}
	must(t, s.Pin(importArchive(t, s, "app", layertest.Tar(t, "a=1")).ID, "space"))
	importArchive(t, s, "app", layertest.Tar(t, "a=2"))
	lease := use(t, s, "app")
	importArchive(t, s, "app", layertest.Tar(t, "a=3"))
	must(t, errors.Join(s.Unpin("space"), lease.Close()))
	if waiting, err := os.ReadDir(s.scratch); len(waiting) != 2 {
		t.Errorf("%v (%v) wait to be deleted, want both old images", waiting, err)
	}
	close(mayDelete)
	wantStored(t, s, 1, 1, 1)
}

func TestLeasedImageOutlivesItsName(t *testing.T) {
	s := newStore(t)
	importArchive(t, s, "app", layertest.Tar(t, "a=1"))
	first, second := use(t, s, "app"), use(t, s, "app")
	must(t, s.Remove("app"))
	must(t, first.Close())
	wantFiles(t, second, "a=1")
	must(t, second.Close())
	wantStored(t, s, 0, 0, 0)
}

func TestOrdinaryUserCanStoreAndRemoveUnreadableFiles(t *testing.T) {
	if os.Getuid() == 0 {
		rerunAsNobody(t)
		return
	}
	s := newStore(t)
	entries := layertest.Parse("ro/", "ro/shadow=x", "ro/same => ro/shadow", "shut/", "shut/in/a=1")
	entries[0].Mode, entries[1].Mode, entries[3].Mode = 0o555, 0, 0
	entries = append(entries, layertest.Entry{Header: tar.Header{Name: "theirs", Uid: 12, Mode: 0o4755}})
	importArchive(t, s, "app", layertest.Archive(t, entries...))
	lease := use(t, s, "app")
	if info, err := os.Stat(filepath.Join(lease.Root, "ro/same")); err != nil || info.Mode() != 0 || info.Size() != 1 {
		t.Errorf("ro/same is %v, %v", info, err)
	}
	must(t, errors.Join(lease.Close(), s.Remove("app")))
	wantStored(t, s, 0, 0, 0)
}

func rerunAsNobody(t *testing.T) {
	const nobody = 65534
	dir, err := os.MkdirTemp("", "image-test-")
	must(t, err)
	defer os.RemoveAll(dir)
	self, err := os.ReadFile(os.Args[0])
	must(t, err)
	program := filepath.Join(dir, "test")
	must(t,
		errors.Join(os.WriteFile(program, self, 0o755),
			os.Chown(program, nobody, nobody), os.Chown(dir, nobody, nobody)))
	run := exec.CommandContext(t.Context(), program, "-test.v", "-test.run=^"+t.Name()+"$")
	run.Dir, run.Env = dir, []string{"TMPDIR=" + dir}
	run.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := run.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("as an ordinary user: %v\n%s", err, output)
	}
}

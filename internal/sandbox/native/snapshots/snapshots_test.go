//go:build linux

package snapshots_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/snapshots"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

var must = expecttest.Must

// hostPins are those of snapshots of the host image, which needs none.
type hostPins struct{}

func (hostPins) Pin(string, string) error { return nil }
func (hostPins) Unpin(string) error       { return nil }

func TestACallerWaitsForNoDeletionButItsOwn(t *testing.T) {
	sandboxDir, mayDelete := t.TempDir(), make(chan struct{})
	s := &snapshots.Store{
		Dir: filepath.Join(t.TempDir(), "snapshots"), Scratch: t.TempDir(), Pins: hostPins{},
		Sandboxes: func(yield func(string, error) bool) { yield(sandboxDir, nil) },
		Trash: &datadir.Trash{Remove: func(path string) error {
			<-mayDelete
			return datadir.RemoveTree(path)
		}},
	}
	commit := func() string {
		id := sandbox.NewSnapshotID()
		draft, err := os.MkdirTemp(s.Scratch, "")
		must(t, err)
		must(t, s.Commit(id, draft, snapshots.Record{}))
		return id
	}
	// abandon leaves a released snapshot that its last sandbox has just let go of.
	abandon := func() {
		id := commit()
		_, err := s.Use(id, sandboxDir)
		must(t, err)
		must(t, s.Release(id))
		must(t, os.Remove(filepath.Join(sandboxDir, "snapshot")))
	}
	wantWaiting := func(want int) {
		t.Helper()
		if waiting, err := os.ReadDir(s.Scratch); len(waiting) != want {
			t.Errorf("%v (%v) wait to be deleted, want %d", waiting, err, want)
		}
	}
	abandon()
	must(t, s.Collect()) // as the end of any other space does
	wantWaiting(1)
	abandon()
	must(t, s.Release(commit()))
	wantWaiting(2)
	close(mayDelete)
	s.CollectInBackground()()
	wantWaiting(0)
}

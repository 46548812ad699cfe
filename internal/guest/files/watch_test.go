//go:build linux

package files

import (
	"errors"
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/wire"
)

var must = expecttest.Must

func asIs(work func() error) error { return work() }

func TestAWatchThatFallsBehindSaysSo(t *testing.T) {
	dir := t.TempDir()
	watch, err := new(Watches).Start(wire.File{Path: dir}, asIs)
	must(t, err)
	defer watch.Close()
	for range wire.Sysctl("fs/inotify/max_queued_events")/2 + 1 {
		must(t, os.Symlink("x", dir+"/link"), os.Remove(dir+"/link"))
	}
	must(t, os.Remove(dir))
	if _, err := watch.Follow(func(wire.Change) error { return nil }); !errors.Is(err, errOverflow) {
		t.Errorf("got %v", err)
	}
}

func TestATreeThatOutgrowsTheLimitEndsItsWatchAndFreesItsShare(t *testing.T) {
	const others = wire.MaxWatchedDirs - 2
	var all Watches
	all.dirs.Store(others)
	tree := wire.File{Path: t.TempDir(), Recursive: true}
	watch, err := all.Start(tree, asIs)
	must(t, err, os.MkdirAll(tree.Path+"/a/b", 0o700))
	_, followErr := watch.Follow(func(wire.Change) error { return nil })
	watch.Close()
	_, startErr := all.Start(tree, asIs)
	if !wire.HasReason(followErr, wire.Exhausted) || !wire.HasReason(startErr, wire.Exhausted) {
		t.Errorf("got %v, and %v", followErr, startErr)
	}
	if all.dirs.Load() != others || all.open.Load() != 0 {
		t.Errorf("%d directories and %d watches still count", all.dirs.Load()-others, all.open.Load())
	}
}

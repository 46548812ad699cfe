package space_test

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (f *fixture) awaitPool(size int) {
	f.t.Helper()
	eventually(f.t, "only the pool's sandboxes run", func() bool {
		return f.Stats().PoolSize == size && len(f.backend.running()) == size
	})
}

func (f *fixture) runOnce(options *protocol.SpaceOptions, command string) protocol.Run {
	f.t.Helper()
	run, err := f.RunOnce(f.t.Context(), alice,
		protocol.OneShot{Message: script(command), Space: options}, space.Observer{})
	if err != nil || !run.Succeeded() {
		f.t.Fatalf("got %+v, %v", run, err)
	}
	return run
}

func TestPooledSandboxIsNeverUsedTwice(t *testing.T) {
	f := start(t, space.Options{PoolSize: 2})
	seen := make(map[string]bool)
	for range 4 {
		f.awaitPool(2)
		seen[f.runOnce(nil, "test ! -e mark && test ! -e /tmp/mark && touch mark /tmp/mark").SpaceID] = true
	}
	f.awaitPool(2)
	if stats := f.Stats(); len(seen) != 4 || stats.PoolHits != 4 || stats.PoolMisses != 0 || stats.Spaces != 0 ||
		stats.FinishedRuns[protocol.RunCompleted] != 4 || len(f.kept()) != 0 {
		t.Errorf("%d spaces, %+v, files %v", len(seen), stats, f.kept())
	}
}

func TestPoolWarmsLimitsThatWereAskedFor(t *testing.T) {
	f := start(t, space.Options{PoolSize: 2})
	small := &protocol.SpaceOptions{Limits: protocol.Limits{MemoryMB: 128}}
	f.runOnce(small, "true")
	f.awaitPool(3)
	f.runOnce(small, "true")
	if stats := f.Stats(); stats.PoolHits != 1 || stats.PoolMisses != 1 {
		t.Errorf("got %+v", stats)
	}
}

func TestDeadPooledSandboxIsReplacedAndNeverHandedOut(t *testing.T) {
	f := start(t, space.Options{PoolSize: 2})
	f.awaitPool(2)
	for _, box := range f.backend.running() {
		must(t, box.Guest().Close())
	}
	f.runOnce(nil, "true")
	f.awaitPool(2)
}

func TestLongOneShotsDoNotDrainThePool(t *testing.T) {
	f := start(t, space.Options{PoolSize: 2})
	for range 4 {
		eventually(t, "a sandbox stands ready", func() bool { return f.Stats().PoolSize > 0 })
		f.stall(t.Context(), "")
	}
	if stats := f.Stats(); stats.PoolMisses != 0 || stats.ActiveRuns != 4 || stats.Sandboxes != 4 {
		t.Errorf("got %+v", stats)
	}
}

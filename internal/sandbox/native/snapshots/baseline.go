//go:build linux

package snapshots

import (
	"os"
	"path/filepath"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

const (
	// baselineLink is in the directory of a sandbox, and names the last snapshot taken of it.
	baselineLink = "baseline"
	// lowDisk is the free space under which no snapshot is kept merely as a baseline.
	// It is well above the data disk's reserve, so that they go before work is refused.
	lowDisk         = 1 << 30
	collectInterval = time.Second
)

// SetBaseline keeps a held snapshot beyond its release, for the sandbox's next one to
// link to. That lasts until another takes its place, the sandbox's directory goes, or
// the disk runs low. It can only save work, so a failure is no error.
func (s *Store) SetBaseline(id, sandboxDir string) {
	link := filepath.Join(sandboxDir, baselineLink)
	if os.Remove(link) == nil {
		s.superseded.Store(true)
	}
	_ = os.Symlink(id, link)
}

// Baseline returns the directory of a sandbox's baseline, or "". It may be freed at any time.
func (s *Store) Baseline(sandboxDir string) string {
	id, _ := os.Readlink(filepath.Join(sandboxDir, baselineLink))
	if !sandbox.IsSnapshotID(id) {
		return ""
	}
	return s.Path(id)
}

// Evict is Collect with no regard for baselines, for a caller that cannot go on
// without the room. It waits for that, and reports whether there was any to free.
func (s *Store) Evict() bool {
	garbage, _ := s.takeUnused(useLink) // the next Collect tries again
	for _, dir := range garbage {
		s.Trash.Discard(dir)
	}
	return s.Trash.Wait() || len(garbage) > 0
}

func (s *Store) diskIsLow() bool { return datadir.Dir(s.Scratch).Free() < lowDisk }

// CollectInBackground frees baselines that were superseded or that the disk has
// no room for, until stop returns. Deleting a tree takes as long as linking it,
// and no request should wait for that.
func (s *Store) CollectInBackground() (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for ticks := time.Tick(collectInterval); ; {
			select {
			case <-stopping:
				return
			case <-ticks:
				if s.superseded.Swap(false) || s.diskIsLow() {
					_ = s.Collect() // the next one tries again
				}
			}
		}
	}()
	return func() {
		stopping <- struct{}{}
		s.Trash.Wait()
	}
}

package store

import (
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// historySyncDelay is how long a write of history may stay unsynced. A power failure loses at most
// that much, plus the time of one fsync.
const historySyncDelay = 500 * time.Millisecond

// historyFiles, in queries/, hold the writes that every run makes. Those do not wait for the disk.
var historyFiles = []string{"approvals", "audit", "idempotency", "kernels", "offers", "retention", "runs", "tasks"}

func isHistory(file string) bool { return slices.Contains(historyFiles, file) }

// A walSyncer makes SQLite's commits survive a power failure, by an fsync of its
// write-ahead log. With synchronous=FULL instead, every run would wait for the
// disk, and would block all other writes meanwhile.
type walSyncer struct {
	path      string
	scheduled atomic.Bool
}

func (w *walSyncer) sync() error {
	// SQLite's locks are on other files, so closing this one drops none.
	if err := datadir.Sync(w.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil // the last connection has checkpointed the log into the database, and synced that
}

func (w *walSyncer) syncLater() {
	if w.scheduled.CompareAndSwap(false, true) {
		time.AfterFunc(historySyncDelay, func() {
			w.scheduled.Store(false)
			_ = w.sync() // nobody waits for it, and the next write tries again
		})
	}
}

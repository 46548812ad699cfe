package store

import (
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// historySyncDelay is the most history that a power failure can take, beside the time of one fsync.
const historySyncDelay = 500 * time.Millisecond

// historyFiles, in queries/, hold the writes that every run makes. Those do not wait for the disk.
var historyFiles = []string{"approvals", "audit", "idempotency", "kernels", "offers", "retention", "runs", "tasks"}

func isHistory(file string) bool { return slices.Contains(historyFiles, file) }

// A walSyncer makes SQLite's commits survive a power failure, by an fsync of its
// write-ahead log. Unlike synchronous=FULL, that holds up no other write.
type walSyncer struct {
	path      string
	scheduled atomic.Bool
}

func (w *walSyncer) sync() error {
	// SQLite's locks are on other files, so closing this one drops none.
	if err := datadir.Sync(w.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil // the last connection has moved it into the database, and synced that
}

func (w *walSyncer) syncLater() {
	if w.scheduled.CompareAndSwap(false, true) {
		time.AfterFunc(historySyncDelay, func() {
			w.scheduled.Store(false)
			_ = w.sync() // nobody waits for it, and the next write tries again
		})
	}
}

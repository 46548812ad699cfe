package native

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
)

const (
	// maxSpares bounds the loop devices that stand idle.
	maxSpares = 16
	// sparesIdleTimeout is how long they outlast the last one's return.
	sparesIdleTimeout = 5 * time.Second
)

// A spareKind says which sandboxes a disk may serve. What a space wrote stays
// in free blocks, which no file shows; even so, a disk never changes tenant.
type spareKind struct {
	tenant    string
	megabytes int
}

type spare struct {
	spareKind
	dir   string
	mount *os.File
}

// spares are emptied loop disks. Making and unmounting one costs more than the rest of a sandbox.
type spares struct {
	mu    sync.Mutex
	disks []spare // oldest first
	idle  *time.Timer
}

func (ss *spares) take(kind spareKind) (found spare, ok bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	i := slices.IndexFunc(ss.disks, func(s spare) bool { return s.spareKind == kind })
	if i < 0 {
		return found, false
	}
	found = ss.disks[i]
	ss.disks = slices.Delete(ss.disks, i, i+1)
	return found, true
}

// recycle empties the disk of a sandbox that has ended, and reports whether it is now a spare.
func (b *backend) recycle(s *storage, kind spareKind) bool {
	if !loopdisk.Empty(s.mount, filepath.Join(s.dir, diskImage), ownDirs) || makeWritableDirs(s.contents(), b.ids) != nil {
		return false
	}
	beside, err := os.ReadDir(s.dir)
	for _, entry := range beside {
		if entry.Name() != diskImage {
			err = errors.Join(err, datadir.RemoveTree(filepath.Join(s.dir, entry.Name())))
		}
	}
	if err != nil {
		return false
	}
	b.spares.add(spare{kind, s.dir, s.mount})
	return true
}

// add leaves what it cannot trim for the sweep of the owner's scratch directory.
func (ss *spares) add(disk spare) {
	ss.mu.Lock()
	ss.disks = append(ss.disks, disk)
	if ss.idle == nil {
		ss.idle = time.AfterFunc(sparesIdleTimeout, func() { _ = ss.trim(0) })
	}
	ss.idle.Reset(sparesIdleTimeout)
	ss.mu.Unlock()
	_ = ss.trim(maxSpares)
}

// trim deletes the oldest, until there are no more than that.
func (ss *spares) trim(most int) (err error) {
	ss.mu.Lock()
	excess := slices.Clone(ss.disks[:max(0, len(ss.disks)-most)])
	ss.disks = slices.Delete(ss.disks, 0, len(excess))
	ss.mu.Unlock()
	for _, s := range excess {
		err = errors.Join(err, datadir.RemoveTree(s.dir), s.mount.Close())
	}
	return err
}

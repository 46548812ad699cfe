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
	// maxPooledDisks bounds the loop devices that stand idle.
	maxPooledDisks = 16
	// diskPoolIdleTimeout is how long after the last disk was added the pool is emptied.
	diskPoolIdleTimeout = 5 * time.Second
)

// A diskKind says which sandboxes a disk may serve. What a space wrote stays
// in free blocks, which no file shows; even so, a disk never changes tenant.
type diskKind struct {
	tenant    string
	megabytes int
}

type pooledDisk struct {
	diskKind
	dir   string
	mount *os.File
}

// A diskPool holds emptied loop disks for reuse. A loop device and an ext4 mount cost more than the rest of a
// sandbox.
type diskPool struct {
	mu    sync.Mutex
	disks []pooledDisk // oldest first
	idle  *time.Timer
}

func (ss *diskPool) take(kind diskKind) (found pooledDisk, ok bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	i := slices.IndexFunc(ss.disks, func(s pooledDisk) bool { return s.diskKind == kind })
	if i < 0 {
		return found, false
	}
	found = ss.disks[i]
	ss.disks = slices.Delete(ss.disks, i, i+1)
	return found, true
}

// recycle empties the disk of a sandbox that has ended, and reports whether it is now in the pool.
func (b *backend) recycle(s *storage, kind diskKind) bool {
	if !loopdisk.Empty(s.mount, filepath.Join(s.dir, diskImage), ownDirs) ||
		makeWritableDirs(s.contents(), b.ids) != nil {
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
	b.diskPool.add(pooledDisk{kind, s.dir, s.mount})
	return true
}

// add leaves what it cannot trim for the sweep of the owner's scratch directory.
func (ss *diskPool) add(disk pooledDisk) {
	ss.mu.Lock()
	ss.disks = append(ss.disks, disk)
	if ss.idle == nil {
		ss.idle = time.AfterFunc(diskPoolIdleTimeout, func() { _ = ss.trim(0) })
	}
	ss.idle.Reset(diskPoolIdleTimeout)
	ss.mu.Unlock()
	_ = ss.trim(maxPooledDisks)
}

// trim deletes the oldest, until there are no more than that.
func (ss *diskPool) trim(most int) (err error) {
	ss.mu.Lock()
	excess := slices.Clone(ss.disks[:max(0, len(ss.disks)-most)])
	ss.disks = slices.Delete(ss.disks, 0, len(excess))
	ss.mu.Unlock()
	for _, s := range excess {
		err = errors.Join(err, datadir.RemoveTree(s.dir), s.mount.Close())
	}
	return err
}

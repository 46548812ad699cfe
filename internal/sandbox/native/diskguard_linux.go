package native

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// journalBytes is what loop disks with blocked writes still need, to record deletions.
	journalBytes = 2 << 20
	// unblockMargin is hysteresis, so that writes are not blocked and unblocked by turns.
	unblockMargin = 8 << 20
	// preallocationMargin is the free space above the reserve that fallocate may not take.
	preallocationMargin = 256 << 20
	smallPreallocation  = 64 << 20
	// maxFillRate, in bytes a millisecond, says how soon the reserve could be reached.
	maxFillRate = 8 << 20

	minPollInterval, maxPollInterval = 20 * time.Millisecond, 500 * time.Millisecond
)

var errDiskFull = protocol.Errorf(protocol.CodeAtCapacity,
	"the disk that holds the data directory has under %d MiB free, counting what running spaces have allocated; "+
		"free some, or destroy spaces", wire.DiskReserve>>20)

// A diskGuard keeps loop disks from filling the data disk. Their images are sparse, since allocating them
// whole would take each space's full limit. So a write that ext4 has accepted is lost if the data disk is full
// at writeback. When free space falls to wire.DiskReserve, the guard blocks new writes on every loop disk, and
// flushes what they have accepted.
type diskGuard struct {
	dir datadir.Dir
	// blocked changes under mu. It is atomic so that a reader need not wait for a flush.
	blocked atomic.Bool

	mu    sync.Mutex
	disks map[*storage]*guardedDisk
	// timer is nil while there are no disks.
	timer *time.Timer
	// grants is what fallocate was lately granted in each space, which its disk may not show yet.
	grants map[string]grant
	// headroom is the free space above the reserve, as of the last poll.
	headroom int64
}

type grant struct {
	bytes int64
	until time.Time
}

type guardedDisk struct {
	// images are where the disk's image is before and after it is kept.
	images [2]string
	halt   func() error
}

func (r *diskGuard) full() bool { return r.blocked.Load() || r.dir.Free() < wire.DiskReserve }

// explain adds errDiskFull to an ENOSPC or EDQUOT that came of a full data disk.
func (r *diskGuard) explain(err error) error {
	if (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) && r.full() {
		return errors.Join(errDiskFull, err)
	}
	return err
}

// ensureFree shrinks the data directory's spare file until that much is free, and reports whether it is.
func (r *diskGuard) ensureFree(bytes int64) bool {
	for r.dir.Free() < bytes {
		if !r.dir.Spend() {
			return false
		}
	}
	return true
}

// add guards a sandbox's loop disk, if it has one, until remove. halt ends its workload.
func (r *diskGuard) add(s *storage, halt func() error) {
	if s.mount == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disks[s] = &guardedDisk{[2]string{filepath.Join(s.dir, diskImage), filepath.Join(s.keptAt, diskImage)}, halt}
	if r.timer == nil {
		r.timer = time.AfterFunc(minPollInterval, r.poll)
		r.blocked.Store(r.full())
	}
	if r.blocked.Load() && loopdisk.BlockWrites(s.mount) != nil {
		_ = halt() // it cannot fail
	}
}

// remove stops guarding a disk. It reports whether the disk was guarded, and its writes are not blocked.
func (r *diskGuard) remove(s *storage) (open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	open = r.disks[s] != nil && !r.blocked.Load()
	delete(r.disks, s)
	return open
}

func (r *diskGuard) poll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.disks) == 0 {
		r.timer, r.headroom = nil, 0
		r.blocked.Store(false)
		return
	}
	unwritten := r.unwritten()
	headroom := r.dir.Free() - unwritten - wire.DiskReserve
	r.headroom = headroom
	switch {
	case headroom < 0 && !r.blocked.Load():
		r.blocked.Store(true)
		r.each(loopdisk.BlockWrites)
		r.ensureFree(r.unwritten() + journalBytes) // if another program has taken the reserve
		r.each(loopdisk.Flush)
	case headroom > unblockMargin && r.blocked.Load():
		r.blocked.Store(false)
		r.each(loopdisk.UnblockWrites)
	}
	if r.blocked.Load() && !r.ensureFree(journalBytes) {
		r.each(func(*os.File) error { return errDiskFull })
	}
	r.timer.Reset(
		max(minPollInterval, time.Duration(min(headroom/maxFillRate, maxPollInterval.Milliseconds()))*time.Millisecond))
}

// preallocate returns zero if fallocate may take that many bytes. They count as taken at once, since a program
// can fill preallocated blocks even while writes are blocked. So a call that would leave others little space
// fails, instead of blocking everyone's writes.
func (r *diskGuard) preallocate(space string, bytes, free int64) unix.Errno {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.grants, func(_ string, p grant) bool { return now.After(p.until) })
	own := min(r.grants[space].bytes+min(bytes, free), max(free, r.grants[space].bytes))
	need := own - r.grants[space].bytes + preallocationMargin
	for _, p := range r.grants {
		need += p.bytes
	}
	if need > r.headroom {
		r.headroom = r.dir.Free() - r.unwritten() - wire.DiskReserve
	}
	switch {
	case need <= r.headroom:
		r.grants[space] = grant{own, now.Add(2 * maxPollInterval)}
		return 0
	case bytes <= smallPreallocation:
		return unix.EOPNOTSUPP // on which the C library writes zeros instead
	}
	return unix.ENOSPC
}

// each halts the sandboxes for whose disk action fails. Their next start checks the disk and the room.
func (r *diskGuard) each(action func(mount *os.File) error) {
	for s, disk := range r.disks {
		if action(s.mount) != nil {
			_ = disk.halt() // it cannot fail
		}
	}
}

// unwritten is how much the disks have accepted that takes no room in their images yet. That
// includes preallocated blocks, which a program can fill even while writes are blocked. It cannot
// tell them from what a data disk that compresses has saved, and so errs on the safe side.
func (r *diskGuard) unwritten() (total int64) {
	for s, disk := range r.disks {
		var image unix.Stat_t
		if unix.Stat(disk.images[0], &image) == nil || unix.Stat(disk.images[1], &image) == nil {
			total += max(0, loopdisk.Used(s.mount)-image.Blocks*512)
		}
	}
	return total
}

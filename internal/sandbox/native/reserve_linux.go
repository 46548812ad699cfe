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
	// journalRoom is what loop disks that take no new data still need, to record deletions.
	journalRoom = 2 << 20
	// reopenMargin keeps the disks from being shut and opened by turns.
	reopenMargin = 8 << 20
	// preallocationMargin is the room above the reserve that only writes may take.
	preallocationMargin = 256 << 20
	smallPreallocation  = 64 << 20
	// fastestFill, in bytes a millisecond, says how soon the reserve could be reached.
	fastestFill = 8 << 20

	shortestWatch, longestWatch = 20 * time.Millisecond, 500 * time.Millisecond
)

var errDiskFull = protocol.Errorf(protocol.CodeAtCapacity, "the disk that holds the data directory has under %d MiB free, counting what running spaces have allocated; free some, or destroy spaces", wire.DiskReserve>>20)

// A reserve keeps loop disks from filling the data disk. They are sparse, so a write
// that they have accepted is lost if the data disk is full when it gets there. Near that
// point they are all shut, which has new writes refused, and what they hold is written out.
type reserve struct {
	dir datadir.Dir
	// shut changes under mu, which a flush holds for long.
	shut atomic.Bool

	mu    sync.Mutex
	disks map[*storage]*guarded
	// timer is nil while there are no disks.
	timer *time.Timer
	// promised is what fallocate was lately granted in each space, which its disk may not show yet.
	promised map[string]promise
	// room is what was left above the reserve at the last look.
	room int64
}

type promise struct {
	bytes int64
	until time.Time
}

type guarded struct {
	// images are where the disk's image is before and after it is kept.
	images [2]string
	halt   func() error
}

func (r *reserve) reached() bool { return r.shut.Load() || r.dir.Free() < wire.DiskReserve }

// explain words a failure that came of a full data disk.
func (r *reserve) explain(err error) error {
	if (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) && r.reached() {
		return errors.Join(errDiskFull, err)
	}
	return err
}

// makeRoom spends spare room until that much is free, and reports whether it is.
func (r *reserve) makeRoom(bytes int64) bool {
	for r.dir.Free() < bytes {
		if !r.dir.Spend() {
			return false
		}
	}
	return true
}

// guard watches a sandbox's disk, if it has one, until forget. halt ends its workload.
func (r *reserve) guard(s *storage, halt func() error) {
	if s.mount == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disks[s] = &guarded{[2]string{filepath.Join(s.dir, diskImage), filepath.Join(s.keptAt, diskImage)}, halt}
	if r.timer == nil {
		r.timer = time.AfterFunc(shortestWatch, r.watch)
		r.shut.Store(r.reached())
	}
	if r.shut.Load() && loopdisk.Shut(s.mount) != nil {
		_ = halt() // it cannot fail
	}
}

// forget reports whether the disk was being watched, and takes writes.
func (r *reserve) forget(s *storage) (open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	open = r.disks[s] != nil && !r.shut.Load()
	delete(r.disks, s)
	return open
}

func (r *reserve) watch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.disks) == 0 {
		r.timer, r.room = nil, 0
		r.shut.Store(false)
		return
	}
	owed := r.owed()
	room := r.dir.Free() - owed - wire.DiskReserve
	r.room = room
	switch {
	case room < 0 && !r.shut.Load():
		r.shut.Store(true)
		r.each(loopdisk.Shut)
		r.makeRoom(r.owed() + journalRoom) // if another program has taken the reserve
		r.each(loopdisk.Flush)
	case room > reopenMargin && r.shut.Load():
		r.shut.Store(false)
		r.each(loopdisk.Reopen)
	}
	if r.shut.Load() && !r.makeRoom(journalRoom) {
		r.each(func(*os.File) error { return errDiskFull })
	}
	r.timer.Reset(max(shortestWatch, time.Duration(min(room/fastestFill, longestWatch.Milliseconds()))*time.Millisecond))
}

// preallocate returns zero if fallocate may take that many bytes. They count as taken at once, and
// even a shut disk lets a program fill them, so a call that would leave others little room fails alone.
func (r *reserve) preallocate(space string, bytes, free int64) unix.Errno {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.promised, func(_ string, p promise) bool { return now.After(p.until) })
	own := min(r.promised[space].bytes+min(bytes, free), max(free, r.promised[space].bytes))
	need := own - r.promised[space].bytes + preallocationMargin
	for _, p := range r.promised {
		need += p.bytes
	}
	if need > r.room {
		r.room = r.dir.Free() - r.owed() - wire.DiskReserve
	}
	switch {
	case need <= r.room:
		r.promised[space] = promise{own, now.Add(2 * longestWatch)}
		return 0
	case bytes <= smallPreallocation:
		return unix.EOPNOTSUPP // on which the C library writes zeros instead
	}
	return unix.ENOSPC
}

// each halts the sandboxes for whose disk action fails. Their next start checks the disk and the room.
func (r *reserve) each(action func(mount *os.File) error) {
	for s, disk := range r.disks {
		if action(s.mount) != nil {
			_ = disk.halt() // it cannot fail
		}
	}
}

// owed is how much the disks have accepted that takes no room in their images yet. That
// includes preallocated blocks, which even a shut disk lets a program fill. It cannot
// tell them from what a data disk that compresses has saved, and so errs on the safe side.
func (r *reserve) owed() (total int64) {
	for s, disk := range r.disks {
		var image unix.Stat_t
		if unix.Stat(disk.images[0], &image) == nil || unix.Stat(disk.images[1], &image) == nil {
			total += max(0, loopdisk.Used(s.mount)-image.Blocks*512)
		}
	}
	return total
}

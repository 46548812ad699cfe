//go:build linux

// Package disk tells when a space's disk is full, and enforces the limit where
// the filesystem does not.
package disk

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// fullThreshold is the free space under which a disk counts as full: a filesystem refuses a write somewhat
// before it has used its last block.
const fullThreshold = 2 << 20

// A Meter measures the room on the space's disk.
type Meter interface {
	// Available returns how many more bytes may be written, as of now.
	Available() int64
	// Charge notes that a file call has written that many bytes.
	Charge(bytes int64)
	// Used returns how many bytes count against the limit, as of the last count.
	Used() int64
	// Full reports whether a command that started at that time ran out of room.
	Full(since time.Time, failed bool) bool
}

// Bounded is the Meter of a filesystem that is as large as the limit.
type Bounded struct{}

// Available leaves the refusal to the filesystem.
func (Bounded) Available() int64 { return math.MaxInt64 }

// Charge does nothing, since the filesystem keeps the count.
func (Bounded) Charge(int64) {}

// Used asks at the home directory, since the workspace may be a mount.
func (Bounded) Used() int64 {
	var stat unix.Statfs_t
	if unix.Statfs(wire.Home, &stat) != nil {
		return 0
	}
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize
}

// Full reports whether the filesystem is out of blocks or of inodes.
func (Bounded) Full(time.Time, bool) bool {
	var stat unix.Statfs_t
	return unix.Statfs(wire.Workspace, &stat) == nil &&
		(available(stat) < fullThreshold || (stat.Files > 0 && stat.Ffree == 0))
}

func available(stat unix.Statfs_t) int64 { return int64(stat.Bavail) * stat.Bsize }

const (
	pollInterval = 50 * time.Millisecond
	// recountInterval bounds the time between counts of the files. The poll sees only the filesystem's free
	// space, in which other programs' deletions can cancel out the space's growth.
	recountInterval = 2 * time.Second
)

// A Watch is the Meter of a directory on a shared filesystem. It kills the
// workload when that grows past the limit or into the host's reserve.
type Watch struct {
	limit    int64
	workload *proc.Spawner
	// dir is on the filesystem that holds the space's files.
	dir string
	// image is nil where the workload can write only to the space's directories.
	image *imageWrites

	mu sync.Mutex
	// These are as of the last count.
	used, free, volumeFree int64
	// charged is what file calls have written since. Others' deletions can hide that from the free space.
	charged int64

	// earliestCountAt keeps counting to a twentieth of the time. recountAt is when the next count is due.
	earliestCountAt, recountAt, killedAt time.Time
}

// NewWatch starts watching, for the life of the process.
func NewWatch(limit int64, workload *proc.Spawner) *Watch {
	w := &Watch{limit: limit, workload: workload, dir: wire.Workspace}
	if OwnFiles != nil {
		w.dir = wire.FDPath(OwnFiles)
	}
	w.start()
	return w
}

func (w *Watch) start() {
	w.used = math.MaxInt64
	w.Available()
	go func() {
		for range time.Tick(pollInterval) {
			if w.workload.Busy() {
				w.Available()
			}
		}
	}()
}

func (w *Watch) count(free int64) int64 {
	if w.image != nil {
		return w.image.usage(w.limit, free)
	}
	return usage(0, 0)
}

// Charge counts the bytes against the limit until the next count.
func (w *Watch) Charge(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.charged += bytes
}

// Used counts no more often than Available does.
func (w *Watch) Used() int64 {
	w.Available()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.used
}

// Full reports whether the space is at its limit, or was stopped for passing it.
func (w *Watch) Full(since time.Time, failed bool) bool {
	if failed { // others' deletions may have hidden what it wrote
		w.mu.Lock()
		w.recountAt = w.earliestCountAt
		w.mu.Unlock()
	}
	remaining := w.Available()
	w.mu.Lock()
	defer w.mu.Unlock()
	return remaining < fullThreshold || w.killedAt.After(since)
}

// Available counts the files only when the filesystem has lost enough free space
// for the limit to be near, since counting is slow.
func (w *Watch) Available() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	var stat unix.Statfs_t
	if unix.Statfs(w.dir, &stat) != nil {
		return 0
	}
	free := available(stat)
	var volumeFree int64
	if w.image != nil && w.image.volume != 0 && unix.Statfs(wire.Home, &stat) == nil {
		volumeFree = available(stat)
	}
	lost := func() int64 { return max(0, w.free-free, w.volumeFree-volumeFree) }
	remaining := func() int64 { return min(w.limit-w.used-max(lost(), w.charged), free-wire.DiskReserve) }
	// These bytes either replaced others, or are hidden. Only a count can tell.
	unseen := max(0, w.charged-lost())
	started := time.Now()
	if remaining() >= fullThreshold+unseen && started.Before(w.recountAt) {
		return remaining()
	}

	before := w.used
	w.used, w.free, w.volumeFree, w.charged = w.count(free), free, volumeFree, 0
	pause := 20 * time.Since(started)
	w.earliestCountAt, w.recountAt = started.Add(pause), started.Add(max(recountInterval, pause))
	if remaining() < 0 && w.used > before {
		w.killedAt = time.Now()
		w.workload.KillAll()
		// The deleted files that they held open count no more once they are gone.
		for w.workload.Busy() && time.Since(w.killedAt) < recountInterval {
			time.Sleep(time.Millisecond)
		}
		w.used = w.count(free)
	}
	w.capFileSize(remaining() >= 0)
	return max(0, remaining())
}

// capFileSize sets the limit that new processes inherit: no file may pass the
// disk limit, and a space that is over it can delete but not write.
func (w *Watch) capFileSize(mayWrite bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) != nil {
		return
	}
	limit = unix.Rlimit{Max: min(limit.Max, uint64(w.limit))}
	if mayWrite {
		limit.Cur = limit.Max
	}
	_ = unix.Setrlimit(unix.RLIMIT_FSIZE, &limit) // cannot fail: it never raises the hard limit
}

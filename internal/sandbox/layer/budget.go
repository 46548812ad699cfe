package layer

import (
	"errors"
	"io/fs"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrDiskFull means that going on would leave the disk with less than its reserve.
var ErrDiskFull = errors.New("not enough free disk")

const (
	// blockSize is what a file or directory is taken to cost beyond its content.
	blockSize = 4096
	// statfsInterval is how many bytes may be written between two checks of the free space, which others use
	// too.
	statfsInterval = 8 << 20
)

// A Budget bounds the bytes that one pull or import decompresses and writes. Goroutines may share it.
type Budget struct {
	dir     string
	reserve int64

	mu                sync.Mutex
	left, sinceStatfs int64
}

// NewBudget allows what is free on the filesystem of dir, less reserve bytes.
func NewBudget(dir string, reserve int64) *Budget {
	return &Budget{dir: dir, reserve: reserve, left: math.MaxInt64, sinceStatfs: statfsInterval}
}

func (r *Budget) take(size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sinceStatfs >= statfsInterval {
		var disk unix.Statfs_t
		if err := unix.Statfs(r.dir, &disk); err != nil {
			return &fs.PathError{Op: "statfs", Path: r.dir, Err: err}
		}
		r.left, r.sinceStatfs = min(r.left, int64(disk.Bavail*uint64(disk.Bsize))-r.reserve), 0
	}
	if size > r.left {
		return ErrDiskFull
	}
	r.left -= size
	r.sinceStatfs += size
	return nil
}

package layer

import (
	"errors"
	"io/fs"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrNoRoom means that going on would eat into the disk's reserve.
var ErrNoRoom = errors.New("not enough free disk")

const (
	// blockSize is what a file or directory is taken to cost beyond its content.
	blockSize = 4096
	// lookEvery is how much may be written before the disk, which others fill too, is looked at again.
	lookEvery = 8 << 20
)

// Room bounds what one job decompresses and writes. It may be shared by goroutines.
type Room struct {
	dir     string
	reserve int64

	mu           sync.Mutex
	left, unseen int64
}

// NewRoom allows what is free on the filesystem of dir, less reserve bytes.
func NewRoom(dir string, reserve int64) *Room {
	return &Room{dir: dir, reserve: reserve, left: math.MaxInt64, unseen: lookEvery}
}

func (r *Room) take(size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unseen >= lookEvery {
		var disk unix.Statfs_t
		if err := unix.Statfs(r.dir, &disk); err != nil {
			return &fs.PathError{Op: "statfs", Path: r.dir, Err: err}
		}
		r.left, r.unseen = min(r.left, int64(disk.Bavail*uint64(disk.Bsize))-r.reserve), 0
	}
	if size > r.left {
		return ErrNoRoom
	}
	r.left -= size
	r.unseen += size
	return nil
}

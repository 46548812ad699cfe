package datadir

import (
	"math"
	"os"
	"sync"
	"syscall"
)

// A server preallocates a spare file, and truncates it step by step once the disk is full, since even deleting
// a space has to write to the database.
const (
	spareFile = "spare"
	spareSize = 32 << 20
	// lastSpare is the part that only SpendLast gives up.
	lastSpare = 8 << 20
	spareStep = 1 << 20
)

var spareMu sync.Mutex

// Free returns the bytes available on the directory's filesystem, or the maximum if that reports no size.
func (d Dir) Free() int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(string(d), &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(disk.Bavail * uint64(disk.Bsize))
}

// KeepSpare allocates the spare file, or what is missing of it, if twice its size is free.
func (d Dir) KeepSpare() {
	spareMu.Lock()
	defer spareMu.Unlock()
	if info, err := os.Stat(d.Path(spareFile)); err == nil && info.Size() == spareSize || d.Free() < 2*spareSize {
		return
	}
	if file, err := os.OpenFile(d.Path(spareFile), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		allocate(file, spareSize)
		_ = file.Close() // nothing was written
	}
}

// Spend frees spareStep bytes of the spare file, and reports whether it could. It leaves lastSpare.
func (d Dir) Spend() bool { return d.spend(lastSpare) }

// SpendLast is Spend that may free lastSpare too. It is for the ways out of a full disk: starting the server,
// and removing things.
func (d Dir) SpendLast() bool { return d.spend(0) }

func (d Dir) spend(keep int64) bool {
	spareMu.Lock()
	defer spareMu.Unlock()
	file, err := os.OpenFile(d.Path(spareFile), os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	// A journalled filesystem reuses the blocks only after the sync.
	return err == nil && info.Size() > keep && file.Truncate(max(keep, info.Size()-spareStep)) == nil &&
		file.Sync() == nil
}

//go:build linux

package loopdisk

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Used returns how many bytes a mounted disk's files take, written back or not.
func Used(mount *os.File) int64 {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(mount.Fd()), &stat) != nil {
		return 0
	}
	return int64(stat.Blocks-stat.Bfree) * stat.Bsize
}

// BlockWrites makes a disk give ENOSPC until UnblockWrites or its unmount, by reserving all its blocks. Files
// can still be read and deleted, and what it has accepted is still written back.
func BlockWrites(mount *os.File) error {
	return setReservedBlocks(mount, func(blocks uint64) uint64 { return blocks })
}

// Flush writes all that a disk has accepted to its image.
func Flush(mount *os.File) error {
	// The mount's own is only a path.
	top, err := unix.Openat(int(mount.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	return unix.Syncfs(top)
}

// UnblockWrites undoes BlockWrites, by restoring ext4's default reservation.
func UnblockWrites(mount *os.File) error {
	return setReservedBlocks(mount, func(blocks uint64) uint64 { return min(blocks/50, 4096) })
}

// setReservedBlocks sets how many of a disk's blocks ext4 keeps for itself.
func setReservedBlocks(mount *os.File, share func(blocks uint64) uint64) error {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(int(mount.Fd()), &stat); err != nil {
		return err
	}
	setting := filepath.Join("/sys/fs/ext4", filepath.Base(mount.Name()), "reserved_clusters")
	return os.WriteFile(setting, strconv.AppendUint(nil, share(stat.Blocks), 10), 0)
}

//go:build linux

package files

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// maxFsyncs is how many calls of fsync take about as long as one syncfs, which also waits for other programs' data.
const maxFsyncs = 16

// commitAll links the files into place in order, and returns how many. With Sync, their content is written
// back first, so that no name reaches the disk before its content: a power failure leaves each file old or
// new. With syncNames the directories are synced too, so each is new once this has returned.
func commitAll(temps []*tempFile, syncNames bool) (published int, err error) {
	var files, parents []int
	for _, f := range temps {
		if f.Sync {
			files, parents = append(files, f.fd()), append(parents, int(f.parent))
		}
	}
	parents = slices.Compact(parents)
	if !syncNames && !slices.ContainsFunc(parents, func(parent int) bool { return !ordersWrites(parent) }) {
		err = writeBack(files)
	} else {
		err = flush(files)
	}
	if err != nil {
		return 0, err
	}
	for ; published < len(temps); published++ {
		if err = temps[published].commit(); err != nil {
			break
		}
	}
	if syncNames {
		if err := flush(parents); err != nil {
			return 0, err
		}
	}
	return published, err
}

// groupSize is how many files in a directory to commit at once.
func groupSize(d dir) int {
	if ordersWrites(int(d)) {
		return 32 // past 64 descriptors, Linux waits for an RCU grace period to enlarge their table
	}
	return 256
}

// ordersWrites reports whether a filesystem's journal commits in order, and flushes the disk's
// cache first. Content that has been written back is then durable before any later name is.
func ordersWrites(fd int) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(fd, &stat) == nil && (stat.Type == unix.EXT4_SUPER_MAGIC || stat.Type == unix.XFS_SUPER_MAGIC)
}

// writeBack hands the files' content to the disk, and waits for neither its cache nor the journal.
func writeBack(fds []int) error {
	for _, step := range []int{unix.SYNC_FILE_RANGE_WRITE, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT} {
		for _, fd := range fds {
			if err := unix.SyncFileRange(fd, 0, 0, step); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush makes open files or directories survive a power failure.
func flush(fds []int) error {
	flushed := map[uint64]bool{}
	for _, fd := range fds {
		var stat unix.Stat_t
		var err error
		if len(fds) <= maxFsyncs {
			err = unix.Fsync(fd)
		} else {
			err = unix.Fstat(fd, &stat)
			if err == nil && !flushed[stat.Dev] {
				flushed[stat.Dev] = true
				err = unix.Syncfs(fd)
			}
		}
		// Some filesystems have no fsync for a directory, and one that may not be read is open with O_PATH.
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EBADF) {
			return err
		}
	}
	return nil
}

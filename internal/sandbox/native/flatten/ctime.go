//go:build linux

package flatten

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// maxTickWait bounds a tree's waits for the clock. A workload that is stopped needs one tick.
const maxTickWait = 25 * time.Millisecond

// A ctimeChecker tells when an unchanged stat (a file's stamp) proves unchanged content.
//
// The proof is the ctime, which no workload can set and which the kernel moves
// on every write, truncation, rename, link and change of attributes. It misses
// two kinds of change, and a file that is open to either gets no stamp:
// one within the same tick of the clock, and a store to a page of a shared
// mapping that is already dirty.
type ctimeChecker struct {
	device uint64
	waited time.Duration
}

// newCtimeChecker returns nil for a filesystem that is not known to keep its ctimes
// so. On tmpfs, for one, a page that was mapped for a read takes stores unnoticed.
func newCtimeChecker(dir int) *ctimeChecker {
	var filesystem unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(dir, &filesystem) != nil || unix.Fstat(dir, &stat) != nil {
		return nil
	}
	switch filesystem.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return &ctimeChecker{device: stat.Dev}
	}
	return nil
}

// covers excludes Btrfs subvolumes, whose inode numbers repeat.
func (s *ctimeChecker) covers(stat *unix.Stat_t) bool { return s != nil && stat.Dev == s.device }

// settled reports whether any change from now on will get a later ctime than stat has.
func (s *ctimeChecker) settled(stat *unix.Stat_t) bool {
	if !s.covers(stat) {
		return false
	}
	changedAt := stat.Ctim.Nano()
	if stat.Ctim.Nsec == 0 { // ext4 with small inodes keeps whole seconds
		changedAt += int64(time.Second)
	}
	for ; ; s.waited += time.Millisecond {
		var now unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
			return false
		}
		if ahead := time.Duration(changedAt - now.Nano()); ahead < 0 || s.waited+ahead >= maxTickWait {
			return ahead < 0
		}
		time.Sleep(time.Millisecond)
	}
}

// hasNoWriter reports whether no process has the file open or mapped for
// writing, which is when the kernel grants a read lease. A later mapping
// starts write-protected, and its first store moves the ctime.
func hasNoWriter(file int) bool {
	if _, err := unix.FcntlInt(uintptr(file), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(uintptr(file), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}

// appendStamp leaves out the device, since a loop disk gets another at each start.
func appendStamp(key []byte, stat *unix.Stat_t) []byte {
	for _, field := range [...]uint64{
		stat.Ino, uint64(stat.Ctim.Nano()), uint64(stat.Mtim.Nano()), uint64(stat.Size),
		uint64(stat.Mode), uint64(stat.Uid), uint64(stat.Gid),
	} {
		key = binary.AppendUvarint(key, field)
	}
	return key
}

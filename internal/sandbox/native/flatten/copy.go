//go:build linux

package flatten

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// minFileCost makes empty files count, as they do for the disk limit.
	minFileCost = 1024
	// statfsInterval is how much is written between two looks at the free space.
	statfsInterval = 4 << 20
)

// errVanished is an entry that the workload removed or replaced while it was read.
var errVanished = errors.New("it is gone")

func changed(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) ||
		errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO)
}

func vanished(err error) error {
	if changed(err) {
		return errVanished
	}
	return err
}

// A copier copies single entries, within the disk limit and the data disk's free space.
type copier struct {
	// mu is held for all but the link calls of linkLower and copyUpper, which lock it
	// themselves. So copies are made one at a time, and a file with several names once.
	mu sync.Mutex
	// remaining is what is left of the disk limit.
	remaining int64
	// shared is the size of what came from lower layers.
	shared int64
	// unchecked is how much may be written before the next look at the free space.
	unchecked int64
	// scratch has a link, named by the source's inode, to each copy of a file with several names.
	scratch    int
	keepOwners bool
	manifest   *manifest
	// ctimes is nil unless the upper directories' files can be told unchanged.
	ctimes   *ctimeChecker
	unsynced syncList
}

// charge counts bytes of the workload's that are about to be written.
func (c *copier) charge(bytes int64) error {
	c.remaining -= bytes
	if c.remaining < 0 {
		return errOverLimit
	}
	return c.checkReserve(bytes)
}

// checkReserve keeps the reserve of the data disk free.
func (c *copier) checkReserve(bytes int64) error {
	c.unchecked -= bytes
	if c.unchecked >= 0 {
		return nil
	}
	var disk unix.Statfs_t
	if err := unix.Fstatfs(c.scratch, &disk); err != nil {
		return err
	}
	if int64(disk.Bavail)*disk.Bsize-bytes < wire.DiskReserve {
		return unix.ENOSPC
	}
	c.unchecked = statfsInterval
	return nil
}

// linkLower hard-links an entry of a lower layer, or copies it on EMLINK or EXDEV.
func (c *copier) linkLower(from int, dest target, name string, stat *unix.Stat_t) error {
	err := unix.Linkat(from, name, dest.dir, name, 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shared += stat.Blocks * 512
	if !errors.Is(err, unix.EMLINK) && !errors.Is(err, unix.EXDEV) {
		return err
	}
	defer func(remaining int64) { c.remaining = remaining }(c.remaining) // it is not the workload's
	c.remaining = stat.Size + minFileCost
	return c.keepingLinks(dest, name, stat, func() error { return c.copyEntry(from, dest, name, stat, [2]uint32{}) })
}

// copyUpper copies an entry that the workload wrote, unless it can link to an unchanged copy in the baseline.
func (c *copier) copyUpper(from int, dest target, name string, stat *unix.Stat_t, swap [2]uint32) error {
	if stat.Nlink == 1 {
		charged, linked := c.linkUnchanged(dest, name, stat)
		c.mu.Lock()
		defer c.mu.Unlock()
		if linked {
			return c.countLinked(dest, name, stat, charged)
		}
		return c.copyEntry(from, dest, name, stat, swap)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.keepingLinks(dest, name, stat, func() error {
		if charged, linked := c.linkUnchanged(dest, name, stat); linked {
			return c.countLinked(dest, name, stat, charged)
		}
		return c.copyEntry(from, dest, name, stat, swap)
	})
}

// keepingLinks calls write for the first name of a file, and links the others to that.
func (c *copier) keepingLinks(dest target, name string, stat *unix.Stat_t, write func() error) error {
	// With the time, since the number of a deleted inode is used again.
	inode := fmt.Sprint(stat.Dev, "-", stat.Ino, "-", stat.Mtim.Nano())
	if err := unix.Linkat(c.scratch, inode, dest.dir, name, 0); err == nil {
		return c.checkReserve(minFileCost)
	}
	if err := write(); err != nil {
		return err
	}
	// The first copy may have all the links that it can take, and this entry may have been left out.
	err := unix.Linkat(dest.dir, name, c.scratch, inode, 0)
	if !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func (c *copier) linkUnchanged(dest target, name string, stat *unix.Stat_t) (charged int64, linked bool) {
	if !c.ctimes.covers(stat) {
		return 0, false
	}
	return c.manifest.link(dest, name, stat)
}

// countLinked accounts for an entry from the baseline. It takes no room on the
// data disk, but counts towards the limit as its copy did.
func (c *copier) countLinked(dest target, name string, stat *unix.Stat_t, charged int64) error {
	c.remaining -= charged
	if c.remaining < 0 {
		return errOverLimit
	}
	c.manifest.record(dest, name, stat, charged)
	return c.checkReserve(minFileCost)
}

// copyEntry copies anything but a directory. It leaves out sockets, which mean
// nothing without their process, and devices, which can only be whiteouts.
func (c *copier) copyEntry(from int, dest target, name string, stat *unix.Stat_t, swap [2]uint32) error {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return c.copyFile(from, dest, name, swap)
	case unix.S_IFLNK, unix.S_IFIFO:
		return c.copySpecial(from, dest, name, stat, swap)
	}
	return nil
}

func (c *copier) copySpecial(from int, dest target, name string, stat *unix.Stat_t, swap [2]uint32) error {
	settled := c.ctimes.settled(stat)
	err := c.charge(minFileCost)
	if err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFIFO {
		err = unix.Mkfifoat(dest.dir, name, 0)
		if err == nil {
			err = unix.Fchmodat(dest.dir, name, stat.Mode&0o777, 0)
		}
	} else {
		var target [unix.PathMax]byte
		size, readErr := unix.Readlinkat(from, name, target[:])
		if errors.Is(readErr, unix.EINVAL) {
			return errVanished
		} else if readErr != nil {
			return vanished(readErr)
		}
		err = unix.Symlinkat(string(target[:size]), dest.dir, name)
	}
	if err == nil && c.keepOwners {
		err = unix.Fchownat(dest.dir, name, swapped(stat.Uid, swap), swapped(stat.Gid, swap), unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return err
	}
	if settled {
		c.manifest.record(dest, name, stat, minFileCost)
	}
	c.unsynced.all = true // fsync takes neither kind
	return unix.UtimesNanoAt(dest.dir, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func (c *copier) copyFile(from int, dest target, name string, swap [2]uint32) error {
	// It may be a pipe by now, which must not block.
	sourceFD, err := unix.Openat(from, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return vanished(err)
	}
	source := os.NewFile(uintptr(sourceFD), name)
	defer source.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(sourceFD, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return errVanished
	}
	// In this order and before the copy, so that each write is either in the copy or moves the ctime.
	stable := c.ctimes.settled(&stat) && hasNoWriter(sourceFD)
	copyFD, err := unix.Openat(dest.dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	copied := os.NewFile(uintptr(copyFD), name)
	defer copied.Close()
	written, err := c.copyData(source, copied, stat.Size)
	if err != nil {
		return err
	}
	if err := errors.Join(c.charge(max(0, minFileCost-written)), copied.Truncate(stat.Size)); err != nil {
		return err
	}
	if stable {
		c.manifest.record(dest, name, &stat, max(written, minFileCost))
	}
	c.unsynced.addFile(dest.path + "/" + name)
	return c.copyAttributes(sourceFD, copyFD, swap)
}

// copyData copies the first size bytes, and leaves holes as holes.
func (c *copier) copyData(source, copied *os.File, size int64) (written int64, err error) {
	for offset := int64(0); offset < size; {
		start, err := source.Seek(offset, unix.SEEK_DATA)
		if err == nil {
			offset, err = source.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) || (err == nil && start >= size) {
			break
		}
		if err != nil {
			return 0, err
		}
		offset = min(max(offset, start+1), start+statfsInterval, size)
		_, sourceErr := source.Seek(start, io.SeekStart)
		_, copyErr := copied.Seek(start, io.SeekStart)
		if err := errors.Join(sourceErr, copyErr, c.charge(offset-start)); err != nil {
			return 0, err
		}
		if _, err := io.Copy(copied, io.LimitReader(source, offset-start)); err != nil {
			return 0, err
		}
		written += offset - start
	}
	return written, nil
}

func (c *copier) copyAttributes(from, to int, swap [2]uint32) error {
	var stat unix.Stat_t
	if err := unix.Fstat(from, &stat); err != nil {
		return err
	}
	// The owner comes before the mode, since changing it clears the set-id bits.
	if c.keepOwners {
		if err := unix.Fchown(to, swapped(stat.Uid, swap), swapped(stat.Gid, swap)); err != nil {
			return err
		}
	}
	if err := errors.Join(c.copyXattrs(from, to), unix.Fchmod(to, stat.Mode&0o7777)); err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", to), []unix.Timespec{stat.Atim, stat.Mtim}, 0)
}

// copyXattrs copies the user's attributes and ACLs. Those that would steer
// an overlay stay behind, since the copy becomes a layer of one.
func (c *copier) copyXattrs(from, to int) error {
	if size, err := unix.Flistxattr(from, nil); err != nil || size == 0 {
		return nil //nolint:nilerr // the filesystem has none
	}
	const largest = 64 << 10
	buffer := make([]byte, largest)
	size, err := unix.Flistxattr(from, buffer)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if strings.HasPrefix(name, "user.overlay.") ||
			(!strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_")) {
			continue
		}
		size, err := unix.Fgetxattr(from, name, buffer)
		if err != nil {
			continue // removed meanwhile
		}
		err = errors.Join(c.checkReserve(int64(size)), unix.Fsetxattr(to, name, buffer[:size], 0))
		if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
			return err
		}
	}
	return nil
}

func swapped(id uint32, swap [2]uint32) int {
	switch id {
	case swap[0]:
		return int(swap[1])
	case swap[1]:
		return int(swap[0])
	}
	return int(id)
}

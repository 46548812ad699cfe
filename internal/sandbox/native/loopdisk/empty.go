//go:build linux

package loopdisk

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// ownInodes is how many ext4 itself takes, lost+found included.
	ownInodes = 11
	// Past these, a new disk is quicker than emptying one, and takes less room.
	smallInodes, smallBytes = 256, 32 << 20
)

// Empty deletes all on a disk that holds little, but for the directories of keep
// that are as mkdir made them. Their paths begin with a slash, and their owners and
// modes are the caller's to set again. It reports whether the disk is then provably
// that empty: the count of inodes also shows a deleted file that something holds open.
func Empty(mount *os.File, image string, keep []string) bool {
	var stored unix.Stat_t
	if unix.Stat(image, &stored) != nil ||
		max(stored.Blocks*512, Used(mount)) > smallBytes || usedInodes(mount) > smallInodes {
		return false
	}
	kept := emptyDir(int(mount.Fd()), ".", "", keep)
	return usedInodes(mount) == ownInodes+kept-1
}

// emptyDir returns how many directories it kept, itself included. The count of inodes tells of any failure.
func emptyDir(parent int, name, path string, keep []string) (kept uint64) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	if path != "" && !isPlain(fd) {
		return 0
	}
	names, _ := dir.Readdirnames(0)
	for _, child := range names {
		var below uint64
		if slices.Contains(keep, path+"/"+child) {
			below = emptyDir(fd, child, path+"/"+child, keep)
		}
		kept += below
		if below == 0 && path+"/"+child != "/lost+found" && unix.Unlinkat(fd, child, 0) != nil {
			_ = os.RemoveAll(fmt.Sprint("/proc/self/fd/", fd, "/", child))
		}
	}
	return kept + 1
}

// isPlain reports whether a directory has never grown, and has no extended attribute, ACL or flag.
func isPlain(fd int) bool {
	const extents = 0x80000 // the flag that ext4 gives every inode
	var stat unix.Stat_t
	attributes, attributesErr := unix.Flistxattr(fd, nil)
	flags, flagsErr := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	return errors.Join(unix.Fstat(fd, &stat), attributesErr, flagsErr) == nil && stat.Size == blockSize &&
		attributes == 0 && flags == extents
}

func usedInodes(mount *os.File) uint64 {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(mount.Fd()), &stat) != nil {
		return 0
	}
	return stat.Files - stat.Ffree
}

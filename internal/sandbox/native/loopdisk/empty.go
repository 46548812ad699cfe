//go:build linux

package loopdisk

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// ownInodes is how many ext4 itself takes, lost+found included.
	ownInodes = 11
	// Past these, a new disk is quicker than emptying one, and takes less room.
	smallInodes, smallBytes = 256, 32 << 20
)

// Empty deletes all on a disk that holds little, and reports whether it is then
// provably empty. The count of inodes also shows a deleted file that something holds open.
func Empty(mount *os.File, image string) bool {
	var stored unix.Stat_t
	if unix.Stat(image, &stored) != nil || max(stored.Blocks*512, Used(mount)) > smallBytes || usedInodes(mount) > smallInodes {
		return false
	}
	top := fmt.Sprint("/proc/self/fd/", mount.Fd())
	entries, _ := os.ReadDir(top) // the count tells of any failure
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			_ = os.RemoveAll(filepath.Join(top, entry.Name()))
		}
	}
	return usedInodes(mount) == ownInodes
}

func usedInodes(mount *os.File) uint64 {
	var stat unix.Statfs_t
	if unix.Fstatfs(int(mount.Fd()), &stat) != nil {
		return 0
	}
	return stat.Files - stat.Ffree
}

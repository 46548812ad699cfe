//go:build linux

package disk

import (
	"cmp"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// minFileCost makes empty files count, since they use up inodes.
	minFileCost = 1024
	// maxDepth bounds the descriptors that a count holds. A deeper tree counts
	// as over any limit, or it would be a place to hide files.
	maxDepth = 512
)

// OwnFiles is, unless nil, a directory to measure in place of the space's own,
// which then also show a snapshot or mounts. It is set before NewWatch.
var OwnFiles *os.File

// usage adds up the space's directories, and the files that are deleted but
// open. A device, unless zero, is the only one that counts beside the volume.
func usage(device, volume uint64) int64 {
	return measure(counter{device: device, volume: volume}, func(count *counter) {
		if OwnFiles != nil {
			count.addTree(int(OwnFiles.Fd()), ".", 0)
		} else {
			dirs := wire.WritableDirs
			if volume != 0 {
				dirs = wire.PodDirs
			}
			for _, dir := range dirs {
				count.addTree(unix.AT_FDCWD, dir, 0)
			}
		}
		count.addDeleted()
	})
}

// ApparentSize adds up the lengths of the root filesystem's files that have changed since born.
func ApparentSize(born time.Time) (int64, error) {
	var root unix.Stat_t
	if err := unix.Stat("/", &root); err != nil {
		return 0, err
	}
	return measure(counter{device: root.Dev, since: born, apparent: true},
		func(count *counter) { count.addTree(unix.AT_FDCWD, "/", 0) }), nil
}

// measure returns the bytes that walk adds to count.
func measure(count counter, walk func(*counter)) int64 {
	count.seen = map[uint64]bool{}
	caps.WithPermitted(func() { walk(&count) })
	if count.tooDeep {
		return math.MaxInt64 / 8
	}
	return count.bytes
}

type counter struct {
	bytes   int64
	tooDeep bool
	// apparent counts the length of each file, in place of its blocks.
	apparent bool
	// seen holds the inodes that can be met more than once.
	seen map[uint64]bool

	// Left out are the directories on other devices, those with these inodes, and files that last changed earlier.
	device, volume uint64
	skipped        []uint64
	since          time.Time
}

func (t *counter) add(stat *unix.Stat_t) {
	if time.Unix(stat.Ctim.Unix()).Before(t.since) {
		return
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR && stat.Nlink != 1 {
		if t.seen[stat.Ino] {
			return
		}
		t.seen[stat.Ino] = true
	}
	if t.apparent {
		const most = math.MaxInt64 / 8 // so that no sum of lengths overflows
		t.bytes = min(t.bytes+min(stat.Size, most), most)
		return
	}
	t.bytes += max(stat.Blocks*512, minFileCost)
}

func (t *counter) addTree(parent int, name string, depth int) {
	if depth > maxDepth {
		t.tooDeep = true
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return // it changed under us
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	var own unix.Stat_t
	if t.device != 0 && unix.Fstat(fd, &own) == nil &&
		(own.Dev != t.device && own.Dev != t.volume || slices.Contains(t.skipped, own.Ino)) {
		return
	}
	for {
		names, err := dir.Readdirnames(1024)
		for _, child := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, child, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			t.add(&stat)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				t.addTree(fd, child, depth+1)
			}
		}
		if err != nil {
			return
		}
	}
}

func (t *counter) addDeleted() {
	var disk unix.Stat_t
	if unix.Stat(wire.Workspace, &disk) != nil {
		return
	}
	for _, pid := range proc.Pids() {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			var stat unix.Stat_t
			if unix.Stat(dir+entry.Name(), &stat) != nil ||
				stat.Dev != cmp.Or(t.device, disk.Dev) && stat.Dev != t.volume && !onOwnOverlay(dir+entry.Name()) {
				continue
			}
			// gVisor gives a deleted file one link.
			target, _ := os.Readlink(dir + entry.Name())
			if t.device != 0 && stat.Nlink == 1 && strings.HasSuffix(target, " (deleted)") {
				stat.Nlink = 0
			}
			if stat.Nlink == 0 {
				t.add(&stat)
			}
		}
	}
}

// onOwnOverlay reports whether a file is on an overlay whose upper directory may be among OwnFiles.
func onOwnOverlay(path string) bool {
	var filesystem unix.Statfs_t
	return OwnFiles != nil && unix.Statfs(path, &filesystem) == nil && filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC
}

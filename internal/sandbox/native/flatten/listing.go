//go:build linux

package flatten

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxListing bounds the memory that a workload's names can take.
const maxListing = 32 << 20

// A listing is the name and stamp of everything in an upper directory. If two
// are equal and the earlier was verified, nothing changed in between.
type listing struct {
	ctimes *ctimeChecker
	// verify has it fail on any entry whose stamp could miss a later change.
	verify bool
	text   []byte
}

// list returns a listing of the upper directory, or false if there can be none.
func (w *walk) list(verify bool) (text []byte, ok bool) {
	l := &listing{ctimes: w.ctimes, verify: verify}
	ok = w.top.upper == nil || l.add(w.top.upper, ".", 0)
	return l.text, ok
}

func (l *listing) add(parent *os.File, name string, depth int) bool {
	var stat unix.Stat_t
	if unix.Fstatat(fd(parent), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || !l.ctimes.covers(&stat) {
		return false
	}
	l.text = appendStamp(append(append(l.text, name...), '/'), &stat)
	if len(l.text) > maxListing || depth > maxDepth || (l.verify && !l.ctimes.settled(&stat)) {
		return false
	}
	kind := stat.Mode & unix.S_IFMT
	switch {
	case kind == unix.S_IFDIR:
		return l.addEntries(parent, name, depth)
	case kind == unix.S_IFREG && l.verify:
		file, err := unix.Openat(fd(parent), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		defer unix.Close(file)
		return hasNoWriter(file)
	}
	return true
}

func (l *listing) addEntries(parent *os.File, name string, depth int) bool {
	dir, err := openDir(fd(parent), name)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, child := range names {
		if !l.add(dir, child, depth+1) {
			return false
		}
	}
	l.text = append(l.text, '/') // no name is empty, so this ends the directory
	return err == nil
}

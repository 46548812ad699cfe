//go:build linux

package flatten

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A tree with a base holds only what differs from that, and will lie on it in an overlay. Its only marks are
// whiteouts, which every overlay reads alike, where the attribute of an opaque directory depends on who mounts.
// So a directory that no longer merges with the base's, having been renamed or made anew, is written whole, with
// a whiteout for each of the base's names that it lacks.

// enterBase gives a child the base's directory of its name, if there is one.
func (s *stack) enterBase(parent stack, name string) error {
	if parent.base == nil {
		return nil
	}
	found, err := descend([]*os.File{parent.base}, name)
	if len(found) > 0 {
		s.base = found[0]
	}
	return err
}

// mergesWithBase reports whether the lowest directory is the base's at the same path.
func (s stack) mergesWithBase() bool {
	if s.base == nil || len(s.lowers) == 0 {
		return false
	}
	base, baseErr := s.base.Stat()
	lowest, lowestErr := s.lowers[len(s.lowers)-1].Stat()
	return baseErr == nil && lowestErr == nil && os.SameFile(base, lowest)
}

// hideBase writes a whiteout for each of the base's names that must not show, once dest has all else.
// taken holds the names that the layers above the base have.
func (w *walk) hideBase(from stack, merges bool, taken map[string]bool, dest target) error {
	if from.base == nil {
		return nil
	}
	if !merges {
		names, err := from.base.Readdirnames(0)
		if err != nil {
			return err
		}
		for _, name := range names {
			taken[name] = true
		}
	}
	var stat unix.Stat_t
	for name := range taken {
		err := unix.Fstatat(fd(from.base), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if err == nil {
			err = unix.Fstatat(dest.dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		}
		if errors.Is(err, unix.ENOENT) {
			err = w.whiteout(dest, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

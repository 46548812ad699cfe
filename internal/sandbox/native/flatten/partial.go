//go:build linux

package flatten

import "golang.org/x/sys/unix"

// whiteout records in a partial tree that a name was deleted.
func (w *walk) whiteout(dest target, name string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.checkReserve(minFileCost); err != nil {
		return err
	}
	w.unsynced.all = true // fsync does not take one
	return unix.Mknodat(dest.dir, name, unix.S_IFCHR, 0)
}

// markPartial gives a directory of a partial tree the overlay's attributes.
func (w *walk) markPartial(from stack, dest target) error {
	if !w.Partial {
		return nil
	}
	if from.opaque || len(from.lowers) > 0 && w.overlayXattr(from.lowers[0], "opaque") == "y" {
		if err := unix.Fsetxattr(dest.dir, w.xattrPrefix+"opaque", []byte("y"), 0); err != nil {
			return err
		}
	}
	// Without this, an overlay would list the whiteouts of a directory that only one layer has.
	return unix.Fsetxattr(dest.dir, w.xattrPrefix+"origin", nil, 0)
}

// replacesFile reports whether the lower layer has a whiteout or a file under the name of an upper directory.
// That covers the layers below, so the kernel need not have made the directory opaque.
func replacesFile(from stack, name string) bool {
	var stat unix.Stat_t
	return len(from.lowers) > 0 && unix.Fstatat(fd(from.lowers[0]), name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil &&
		stat.Mode&unix.S_IFMT != unix.S_IFDIR
}

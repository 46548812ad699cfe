//go:build linux

package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Move gives a file, a link or a directory the path file.Target, and makes the directories on the way there.
// Between filesystems it copies and then deletes, as mv does.
func Move(file wire.File, disk Disk) error {
	return withExisting(file.Path, false, func(from *place) error {
		if _, err := from.parent.lstat(from.name); err != nil {
			return err
		}
		if from.isFixed() {
			return errors.New("this directory cannot be moved; move what is in it")
		}
		// A rename's own error would not say which end it is about, and a copy would be made in vain.
		if err := unix.Faccessat(int(from.parent), ".", unix.W_OK, unix.AT_EACCESS); err != nil {
			return err
		}
		copied := false
		err := withPlace(file.Target, false, func(to *place) (err error) {
			copied, err = moveOrCopy(from, to, file, disk)
			return err
		})
		if err != nil || !copied {
			return err
		}
		err = pathError(file.Path, from.parent.remove(from.name, true))
		if left, ok := errors.AsType[*wire.Error](err); ok {
			left.Message = fmt.Sprintf("%q is a whole copy, but not all of the original could be deleted: %s",
				file.Target, left.Message)
		}
		return err
	})
}

func moveOrCopy(from, to *place, file wire.File, disk Disk) (copied bool, err error) {
	if strings.HasPrefix(to.path, from.path+"/") {
		return false, errors.New("it lies inside what is to be moved; choose a place outside")
	}
	if to.isFixed() {
		return false, fs.ErrExist
	}
	if err := to.makeParents(); err != nil {
		return false, err
	}
	to.reopenForSync()
	// Not every filesystem has RENAME_NOREPLACE, and a copy should not be made in vain.
	if _, err := to.parent.lstat(to.name); err == nil && !file.Overwrite {
		return false, fs.ErrExist
	}
	err = rename(from.parent, from.name, to, file.Overwrite)
	// Two mounts of one filesystem give EXDEV too, and so does overlayfs for a directory of the image.
	if copied = errors.Is(err, syscall.EXDEV); copied {
		err = copyTo(from, to, file, disk)
	}
	if err != nil || !file.Sync {
		return copied, err
	}
	return copied, flush([]int{int(to.parent)})
}

func rename(parent dir, name string, to *place, overwrite bool) error {
	if !overwrite {
		err := unix.Renameat2(int(parent), name, int(to.parent), to.name, unix.RENAME_NOREPLACE)
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
			return err
		}
	}
	return unix.Renameat(int(parent), name, int(to.parent), to.name)
}

// copyTo makes a copy under a temporary name, so that it appears whole or not at all.
func copyTo(from, to *place, file wire.File, disk Disk) error {
	temp := tempName()
	defer discardCopy(to.parent, temp) // gone already after the rename
	if err := copyTree(from.parent, file.Path, to.parent, temp, disk); err != nil {
		return err
	}
	if file.Sync { // before the original goes
		if err := unix.Syncfs(int(to.parent)); err != nil && !errors.Is(err, unix.EBADF) {
			return err
		}
	}
	return rename(to.parent, temp, to, file.Overwrite)
}

// discardCopy deletes what copyTree made, whose directories may have been given modes that forbid it.
func discardCopy(parent dir, name string) {
	_ = parent.eachChild(name, func(opened dir, child string) error {
		_ = unix.Fchmod(int(opened), 0o700)
		discardCopy(opened, child)
		return nil
	})
	_ = parent.remove(name, false)
}

// copyTree copies the child of from whose path is source, with its mode, its time and, if that is allowed, its owner.
func copyTree(from dir, source string, to dir, copyName string, disk Disk) error {
	name := path.Base(source)
	stat, err := from.lstat(name)
	switch {
	case err != nil:
	case len(source) > wire.MaxPath:
		err = syscall.ENAMETOOLONG
	case isDir(&stat):
		return copyDir(from, source, to, copyName, disk, &stat)
	case stat.Mode&unix.S_IFMT == unix.S_IFLNK:
		var target string
		if target, err = from.readlink(name); err == nil {
			return unix.Symlinkat(target, int(to), copyName)
		}
	default:
		var in *os.File
		if in, stat, err = from.openRegular(name, unix.O_RDONLY); err == nil {
			defer in.Close()
			return copyFile(in, to, copyName, disk, &stat)
		}
	}
	return pathError(source, err)
}

func copyDir(from dir, source string, to dir, copyName string, disk Disk, stat *unix.Stat_t) error {
	if err := unix.Mkdirat(int(to), copyName, 0o700); err != nil {
		return err
	}
	made, err := to.openDir(copyName, unix.O_RDONLY)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(made), copyName)
	defer out.Close()
	err = from.eachChild(path.Base(source), func(opened dir, child string) error {
		return copyTree(opened, source+"/"+child, made, child, disk)
	})
	if err != nil {
		return pathError(source, err)
	}
	return copyAttributes(out, stat)
}

func copyFile(in *os.File, to dir, name string, disk Disk, stat *unix.Stat_t) error {
	if stat.Size > disk.Available() {
		return syscall.ENOSPC
	}
	disk.Charge(stat.Size)
	fd, err := to.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(out, io.LimitReader(in, stat.Size))
	if err == nil {
		err = copyAttributes(out, stat)
	}
	return errors.Join(err, out.Close())
}

func copyAttributes(out *os.File, stat *unix.Stat_t) error {
	_ = out.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
	mode := stat.Mode & 0o777
	if isDir(stat) {
		mode |= stat.Mode & (unix.S_ISVTX | unix.S_ISGID)
	}
	if err := unix.Fchmod(int(out.Fd()), mode); err != nil {
		return err
	}
	return setTimes(out, time.Unix(stat.Mtim.Unix()))
}

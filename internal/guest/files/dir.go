//go:build linux

package files

import (
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A dir is the descriptor of an open directory. Its methods take the name of a
// child, and follow no link. Unlike those of os.Root, they do not walk a path
// again for each system call.
type dir int

func (d dir) open(name string, flags int) (fd int, err error) {
	for {
		fd, err = unix.Openat(int(d), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if !errors.Is(err, unix.EINTR) { // which FUSE and CIFS give despite SA_RESTART
			return fd, err
		}
	}
}

// openDir opens a child directory, unless it is one of procfs.
func (d dir) openDir(name string, flags int) (dir, error) {
	fd, err := d.open(name, flags|unix.O_DIRECTORY)
	if err != nil {
		return -1, err
	}
	var stat unix.Statfs_t
	err = unix.Fstatfs(fd, &stat)
	if err == nil && stat.Type == unix.PROC_SUPER_MAGIC {
		err = ErrProcfs
	}
	if err != nil {
		dir(fd).close()
		return -1, err
	}
	return dir(fd), nil
}

// openRegular opens a child that is a regular file. It looks first, since opening a device can act on it, and
// opening a FIFO wakes the process at its other end. O_NONBLOCK is for a FIFO that is swapped in afterwards.
func (d dir) openRegular(name string, flags int) (*os.File, unix.Stat_t, error) {
	stat, err := d.lstat(name)
	if err := cmp.Or(err, checkRegular(&stat)); err != nil {
		return nil, stat, err
	}
	fd, err := d.open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, stat, err
	}
	file := os.NewFile(uintptr(fd), name)
	err = unix.Fstat(fd, &stat)
	if err := cmp.Or(err, checkRegular(&stat)); err != nil {
		_ = file.Close() // nothing was written
		return nil, stat, err
	}
	return file, stat, nil
}

func checkRegular(stat *unix.Stat_t) error {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return nil
	case unix.S_IFDIR:
		return syscall.EISDIR
	case unix.S_IFLNK:
		return syscall.ELOOP
	}
	return errNotRegular
}

func isDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// close has no error to give, since nothing is written through a directory's descriptor.
func (d dir) close() {
	if d >= 0 {
		_ = unix.Close(int(d))
	}
}

// eachChild opens a child directory, and calls visit with each name in it, in order.
func (d dir) eachChild(name string, visit func(opened dir, child string) error) error {
	opened, err := d.openDir(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(opened), name)
	defer file.Close()
	children, err := file.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(children)
	for _, child := range children {
		if err := visit(opened, child); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes a child; with recursive, also a directory that is not empty.
func (d dir) remove(name string, recursive bool) error {
	err := unix.Unlinkat(int(d), name, 0)
	if errors.Is(err, syscall.EISDIR) {
		err = unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR)
	}
	if !recursive || !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	err = d.eachChild(name, func(opened dir, child string) error {
		if err := opened.remove(child, true); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return unix.Unlinkat(int(d), name, unix.AT_REMOVEDIR)
}

func (d dir) readlink(name string) (string, error) {
	var target [wire.MaxPath]byte
	size, err := unix.Readlinkat(int(d), name, target[:])
	return string(target[:max(size, 0)]), err
}

func (d dir) lstat(name string) (stat unix.Stat_t, err error) {
	for {
		err = unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if !errors.Is(err, unix.EINTR) {
			return stat, err
		}
	}
}

// symlink makes a link, in place of any file or link.
func (d dir) symlink(name, target string) error {
	if old, err := d.lstat(name); err == nil && isDir(&old) {
		return syscall.EISDIR
	}
	return d.create(name, true, func(name string) error { return unix.Symlinkat(target, int(d), name) })
}

// create has link make a child, which is atomic by itself and so needs no temporary name unless its own is taken.
func (d dir) create(name string, overwrite bool, link func(name string) error) error {
	if err := link(name); !overwrite || !errors.Is(err, fs.ErrExist) {
		return err
	}
	temp := tempName()
	defer func() { _ = unix.Unlinkat(int(d), temp, 0) }() // gone already after a rename
	if err := link(temp); err != nil {
		return err
	}
	return d.move(temp, name, true)
}

const tempPrefix = ".spaces-"

func tempName() string { return tempPrefix + strconv.FormatUint(rand.Uint64(), 36) }

// move gives a child another name. Without overwrite it keeps the old one too.
func (d dir) move(temp, name string, overwrite bool) error {
	if overwrite {
		return unix.Renameat(int(d), temp, int(d), name)
	}
	return unix.Linkat(int(d), temp, int(d), name, 0) // unlike a rename, fails if the name was taken meanwhile
}

//go:build linux

package files

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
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
	if old, err := d.lstat(name); err == nil && old.Mode&unix.S_IFMT == unix.S_IFDIR {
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

func tempName() string { return ".spaces-" + strconv.FormatUint(rand.Uint64(), 36) }

// move gives a child another name. Without overwrite it keeps the old one too.
func (d dir) move(temp, name string, overwrite bool) error {
	if overwrite {
		return unix.Renameat(int(d), temp, int(d), name)
	}
	return unix.Linkat(int(d), temp, int(d), name, 0) // unlike a rename, fails if the name was taken meanwhile
}

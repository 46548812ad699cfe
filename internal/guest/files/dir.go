//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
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
		if err = unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, unix.EINTR) {
			return stat, err
		}
	}
}

// writeFile has write fill a new file, and gives that the name only if all went well.
func (d dir) writeFile(name string, file wire.File, write func(*os.File) error) error {
	mode := fs.FileMode(0o644)
	if old, err := d.lstat(name); err == nil {
		switch {
		case old.Mode&unix.S_IFMT == unix.S_IFDIR:
			return syscall.EISDIR
		case !file.Overwrite:
			return fs.ErrExist
		case old.Mode&unix.S_IFMT == unix.S_IFLNK:
			return syscall.ELOOP
		}
		mode = fs.FileMode(old.Mode).Perm()
	}
	finish := func(out *os.File) error {
		if err := write(out); err != nil {
			return err
		}
		if err := out.Chmod(cmp.Or(file.Mode.Perm(), mode)); err != nil {
			return err
		}
		return setTimes(out, file.ModTime)
	}

	// A file made with O_TMPFILE has no name until it is whole, so a killed guest leaves no part of it.
	if fd, err := d.open(".", unix.O_TMPFILE|unix.O_RDWR); err == nil {
		unnamed := os.NewFile(uintptr(fd), name)
		defer unnamed.Close()
		if err := finish(unnamed); err != nil {
			return err
		}
		err := d.create(name, file.Overwrite, func(name string) error {
			return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), int(d), name, unix.AT_SYMLINK_FOLLOW)
		})
		if err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		write = func(out *os.File) error { return duplicate(out, unnamed) }
	}
	// Where the filesystem cannot make or link such a file, it has a temporary name throughout.
	return d.replace(name, file.Overwrite, func(temp string) error {
		fd, err := d.open(temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		if err != nil {
			return err
		}
		out := os.NewFile(uintptr(fd), temp)
		return cmp.Or(finish(out), out.Close())
	})
}

func duplicate(out, from *os.File) error {
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(out, from)
	return err
}

// setTimes is futimens(3), which x/sys lacks. It does nothing for the zero time.
func setTimes(file *os.File, to time.Time) error {
	if to.IsZero() {
		return nil
	}
	spec, err := unix.TimeToTimespec(to)
	if err != nil {
		return err
	}
	times := [2]unix.Timespec{spec, spec}
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, file.Fd(), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// symlink makes a link, in place of any file or link.
func (d dir) symlink(name, target string) error {
	if old, err := d.lstat(name); err == nil && old.Mode&unix.S_IFMT == unix.S_IFDIR {
		return syscall.EISDIR
	}
	return d.create(name, true, func(name string) error { return unix.Symlinkat(target, int(d), name) })
}

// create is replace for a link call, which is atomic by itself and so needs no temporary name unless its own is taken.
func (d dir) create(name string, overwrite bool, link func(name string) error) error {
	if err := link(name); !overwrite || !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.replace(name, true, link)
}

// replace has create make a temporary file, then moves it to name.
func (d dir) replace(name string, overwrite bool, create func(temp string) error) error {
	temp := ".spaces-" + strconv.FormatUint(rand.Uint64(), 36)
	defer func() { _ = unix.Unlinkat(int(d), temp, 0) }() // gone already after a rename
	if err := create(temp); err != nil {
		return err
	}
	if overwrite {
		return unix.Renameat(int(d), temp, int(d), name)
	}
	return unix.Linkat(int(d), temp, int(d), name, 0) // unlike a rename, fails if the name was taken meanwhile
}

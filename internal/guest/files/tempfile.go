//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A tempFile gets its name only once it is complete. It is made with O_TMPFILE and then linked, so no failure
// leaves a part of it. That is most of what an upload costs beyond `tar x`.
type tempFile struct {
	wire.File
	parent dir
	name   string
	out    *os.File
	// temp is its name meanwhile, on a filesystem that has no O_TMPFILE.
	temp string
}

// errInPlace says that a file may be written, but that another cannot take its place: its directory may not be
// written, or a new file could not have its owner.
var errInPlace = errors.New("it can only be written in place")

// newTempFile has write fill a file that is to be the directory's child. The caller discards it.
// It returns errInPlace before it calls write.
func (d dir) newTempFile(name string, file wire.File, write func(*os.File) error) (*tempFile, error) {
	f := &tempFile{File: file, parent: d, name: name}
	old, err := d.lstat(name)
	exists, mode := err == nil, fs.FileMode(0o644)
	if exists {
		if err := f.checkReplaces(&old); err != nil {
			return nil, err
		}
		mode = fs.FileMode(old.Mode).Perm()
	}
	f.Mode = cmp.Or(file.Mode.Perm(), mode)
	err = f.open()
	if err == nil && exists && !file.Force {
		err = f.out.Chown(int(old.Uid), int(old.Gid))
	}
	// EINVAL is for an owner that the user namespace does not map, and EROFS for a file that is mounted by itself.
	if exists && (errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EROFS)) {
		err = errInPlace
	}
	if err == nil {
		err = f.fill(write)
	}
	if err != nil {
		f.discard()
		return nil, err
	}
	return f, nil
}

// checkReplaces refuses what a shell's redirection would, since a rename asks only for rights to the directory.
func (f *tempFile) checkReplaces(old *unix.Stat_t) error {
	err := checkRegular(old)
	switch {
	case !f.Overwrite && !isDir(old):
		return fs.ErrExist
	case err != nil || f.Force:
		return err
	}
	return unix.Faccessat(int(f.parent), f.name, unix.W_OK, unix.AT_EACCESS|unix.AT_SYMLINK_NOFOLLOW)
}

func (f *tempFile) open() error {
	fd, err := f.parent.open(".", unix.O_TMPFILE|unix.O_RDWR)
	if err != nil {
		return f.openNamed()
	}
	f.out = os.NewFile(uintptr(fd), f.name)
	return nil
}

func (f *tempFile) openNamed() error {
	f.temp = tempName()
	fd, err := f.parent.open(f.temp, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	if err == nil {
		f.out = os.NewFile(uintptr(fd), f.name)
	}
	return err
}

func (f *tempFile) fill(write func(*os.File) error) error {
	if err := write(f.out); err != nil {
		return err
	}
	if err := f.out.Chmod(f.Mode); err != nil {
		return err
	}
	return setTimes(f.out, f.ModTime)
}

func (f *tempFile) fd() int { return int(f.out.Fd()) }

// commit gives the file its name. With Sync, its content must be durable already.
func (f *tempFile) commit() error {
	if f.temp == "" {
		err := f.parent.create(f.name, f.Overwrite, func(name string) error {
			// Before Linux 6.10 this form takes a capability, and gives ENOENT.
			err := unix.Linkat(f.fd(), "", int(f.parent), name, unix.AT_EMPTY_PATH)
			if err == nil || errors.Is(err, fs.ErrExist) {
				return err
			}
			return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(f.fd()),
				int(f.parent), name, unix.AT_SYMLINK_FOLLOW)
		})
		if err == nil || errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := f.copyToNamed(); err != nil {
			return err
		}
	}
	if err := f.out.Close(); err != nil { // where NFS reports a failed write
		return err
	}
	return f.parent.move(f.temp, f.name, f.Overwrite)
}

// copyToNamed is for a filesystem that makes an unnamed file but cannot link it.
func (f *tempFile) copyToNamed() error {
	unnamed := f.out
	defer unnamed.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(f.fd(), &stat); err != nil {
		return err
	}
	if err := f.openNamed(); err != nil {
		return err
	}
	err := f.fill(func(out *os.File) error {
		_ = out.Chown(int(stat.Uid), int(stat.Gid)) // it was allowed for the unnamed file, if it changes anything
		if _, err := unnamed.Seek(0, io.SeekStart); err != nil {
			return err
		}
		_, err := io.Copy(out, unnamed)
		return err
	})
	if err != nil || !f.Sync {
		return err
	}
	return f.out.Sync()
}

// discard removes all but what commit has named.
func (f *tempFile) discard() {
	_ = f.out.Close() // it may be nil or closed
	if f.temp != "" {
		_ = unix.Unlinkat(int(f.parent), f.temp, 0) // gone already after a rename
	}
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
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, file.Fd(), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"syscall"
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

// newTempFile has write fill a file that is to be the directory's child. The caller discards it.
func (d dir) newTempFile(name string, file wire.File, write func(*os.File) error) (*tempFile, error) {
	mode := fs.FileMode(0o644)
	if old, err := d.lstat(name); err == nil {
		switch {
		case old.Mode&unix.S_IFMT == unix.S_IFDIR:
			return nil, syscall.EISDIR
		case !file.Overwrite:
			return nil, fs.ErrExist
		case old.Mode&unix.S_IFMT == unix.S_IFLNK:
			return nil, syscall.ELOOP
		}
		mode = fs.FileMode(old.Mode).Perm()
	}
	file.Mode = cmp.Or(file.Mode.Perm(), mode)
	f := &tempFile{File: file, parent: d, name: name}
	fd, err := d.open(".", unix.O_TMPFILE|unix.O_RDWR)
	if err == nil {
		err = f.fill(fd, write)
	} else {
		err = f.fillNamed(write)
	}
	if err != nil {
		f.discard()
		return nil, err
	}
	return f, nil
}

func (f *tempFile) fillNamed(write func(*os.File) error) error {
	f.temp = tempName()
	fd, err := f.parent.open(f.temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	return f.fill(fd, write)
}

func (f *tempFile) fill(fd int, write func(*os.File) error) error {
	f.out = os.NewFile(uintptr(fd), f.name)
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
	err := f.fillNamed(func(out *os.File) error {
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

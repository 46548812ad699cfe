package oci

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// lock opens a directory and locks it. It fails with fs.ErrNotExist if the
// directory was collected while it waited.
func lock(dir string, how int) (*os.File, error) {
	for {
		file, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		if err := flock(file, how); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		locked, lockedErr := file.Stat()
		current, currentErr := os.Stat(dir)
		err = errors.Join(lockedErr, currentErr)
		if err == nil && os.SameFile(locked, current) {
			return file, nil
		}
		if err := errors.Join(err, release(file)); err != nil {
			return nil, err
		}
	}
}

func flock(file *os.File, how int) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
			err = syscall.Flock(int(fd), how)
		}
	})
	if closed != nil {
		err = os.ErrClosed
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

// hold keeps a layer or an image from being collected.
func hold(dir string) (*os.File, error) { return lock(dir, syscall.LOCK_SH) }

// release unlocks before it closes, since a child between fork and exec shares the lock.
func release(file *os.File) error {
	return errors.Join(flock(file, syscall.LOCK_UN), file.Close())
}

// locked runs change while no one else adds a reference or collects.
func (s *Store) locked(change func() error) error {
	if err := s.prepare(); err != nil {
		return err
	}
	file, err := lock(s.dir, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer func() { _ = release(file) }() // closing unlocks in any case
	return change()
}

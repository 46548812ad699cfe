//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A Disk says how many more bytes may be written, and is told how many were.
type Disk interface {
	Available() int64
	Charge(bytes int64)
}

// Write stores content, all or nothing. It refuses more than the disk has room for.
func Write(file wire.File, content io.Reader, disk Disk) (written int64, err error) {
	room := disk.Available()
	defer func() { disk.Charge(written) }()
	err = withPath(file.Path, true, func(p rootedPath) error {
		return p.inParent(func(parent dir, name string) error {
			f, err := parent.newTempFile(name, file, func(out *os.File) (err error) {
				written, err = fill(out, content, room)
				return err
			})
			if err != nil {
				return err
			}
			defer f.discard()
			_, err = commitAll([]*tempFile{f}, true)
			return err
		})
	})
	return written, err
}

func fill(out *os.File, content io.Reader, room int64) (int64, error) {
	written, err := io.Copy(out, io.LimitReader(content, room))
	if err != nil || written < room {
		return written, err
	}
	if _, err := io.ReadFull(content, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return written, cmp.Or(err, error(syscall.ENOSPC))
	}
	return written, nil
}

// inParent runs action in the place's directory, which it makes if need be.
func (p rootedPath) inParent(action func(parent dir, name string) error) error {
	if err := p.makeDirs(path.Dir(p.name), 0o755); err != nil {
		return err
	}
	parent, err := open(p.Root, path.Dir(p.name), syscall.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer parent.Close()
	return action(dir(parent.Fd()), path.Base(p.name))
}

func (p rootedPath) makeDirs(name string, mode fs.FileMode) error {
	err := p.MkdirAll(name, mode)
	if errors.Is(err, fs.ErrExist) {
		return syscall.ENOTDIR
	}
	return err
}

// Mkdir makes a directory and its parents. Its owner can always write to it,
// or nothing could be put inside.
func Mkdir(file wire.File) error {
	return withPath(file.Path, true, func(p rootedPath) error {
		if err := p.makeDirs(path.Dir(p.name), 0o755); err != nil {
			return err
		}
		return p.makeDirs(p.name, cmp.Or(file.Mode.Perm(), 0o755)|0o700)
	})
}

// Symlink makes a link, in place of any file or link.
func Symlink(file wire.File) error {
	return withPath(file.Path, false, func(p rootedPath) error {
		return p.inParent(func(parent dir, name string) error { return parent.symlink(name, file.Target) })
	})
}

// Remove deletes a file, a link or a directory.
func Remove(file wire.File) error {
	return withPath(file.Path, false, func(p rootedPath) error {
		if p.name == "." {
			return errors.New("this directory cannot be deleted; delete what is in it")
		}
		err := p.Remove(p.name)
		if errors.Is(err, syscall.ENOTEMPTY) && file.Recursive {
			return p.RemoveAll(p.name)
		}
		return err
	})
}

//go:build linux

package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Resolve returns target with its links resolved.
func Resolve(target string) (resolved string, err error) {
	err = withPath(target, true, func(p rootedPath) error {
		resolved = p.path()
		return nil
	})
	return resolved, err
}

// Stat describes what target leads to.
func Stat(target string) (info wire.FileInfo, err error) {
	err = withPath(target, true, func(p rootedPath) error {
		stat, err := p.Stat(p.name)
		if err == nil {
			info = describe(p.path(), stat)
		}
		return err
	})
	return info, err
}

func describe(name string, stat fs.FileInfo) wire.FileInfo {
	return newInfo(name, stat.Mode(), stat.Size(), stat.ModTime())
}

func newInfo(name string, mode fs.FileMode, size int64, modTime time.Time) wire.FileInfo {
	info := wire.FileInfo{Path: name, Mode: mode, Size: size, ModTime: modTime.UTC()}
	if mode.IsDir() {
		info.Size = 0
	}
	// A program can set any time, but RFC 3339 has four digits for the year.
	if year := info.ModTime.Year(); year < 1 || year > 9999 {
		info.ModTime = time.Unix(0, 0).UTC()
	}
	return info
}

// open never waits, as opening a FIFO otherwise would.
func open(root *os.Root, name string, flags int) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
}

// Read announces a regular file, then copies to out exactly the size it announced.
func Read(target string, announce func(wire.FileInfo) error, out io.Writer) error {
	return withPath(target, true, func(p rootedPath) error {
		file, err := open(p.Root, p.name, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		stat, err := file.Stat()
		switch {
		case err != nil:
			return err
		case stat.IsDir():
			return syscall.EISDIR
		case !stat.Mode().IsRegular():
			return errors.New("not a regular file")
		}
		if err := announce(describe(p.path(), stat)); err != nil {
			return err
		}
		copied, err := io.CopyBuffer(out, io.LimitReader(file, stat.Size()),
			make([]byte, min(stat.Size()+1, wire.ChunkSize)))
		if err == nil && copied < stat.Size() {
			err = errors.New("it shrank while it was read; try again")
		}
		return err
	})
}

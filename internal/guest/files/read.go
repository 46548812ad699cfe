//go:build linux

package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// maxListedPath ends the descent into a tree too deep for any program to name.
const maxListedPath = 4096

// Resolve returns target with its links resolved.
func Resolve(target string) (resolved string, err error) {
	err = at(target, true, func(p place) error {
		resolved = p.path()
		return nil
	})
	return resolved, err
}

// Stat describes what target leads to.
func Stat(target string) (info wire.FileInfo, err error) {
	err = at(target, true, func(p place) error {
		stat, err := p.Stat(p.name)
		if err == nil {
			info = describe(p.path(), stat)
		}
		return err
	})
	return info, err
}

func describe(name string, stat fs.FileInfo) wire.FileInfo {
	info := wire.FileInfo{Path: name, Mode: stat.Mode(), Size: stat.Size(), ModTime: stat.ModTime().UTC()}
	if stat.IsDir() {
		info.Size = 0
	}
	// A program can set any time, but RFC 3339 has four digits for the year.
	if year := info.ModTime.Year(); year < 1 || year > 9999 {
		info.ModTime = unixEpoch
	}
	return info
}

// open never waits, as opening a FIFO otherwise would.
func open(root *os.Root, name string, flags int) (*os.File, error) {
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
}

// Read announces a regular file, then copies to out exactly the size it announced.
func Read(target string, announce func(wire.FileInfo) error, out io.Writer) error {
	return at(target, true, func(p place) error {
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
		copied, err := io.CopyBuffer(out, io.LimitReader(file, stat.Size()), make([]byte, min(stat.Size()+1, wire.ChunkSize)))
		if err == nil && copied < stat.Size() {
			err = errors.New("it shrank while it was read; try again")
		}
		return err
	})
}

// List visits a directory's files, directories and links, sorted by name.
func List(target string, recursive bool, visit func(wire.FileInfo) error) error {
	return at(target, true, func(p place) error {
		return lister{target, recursive, visit}.list(p.Root, p.name, "")
	})
}

type lister struct {
	target    string
	recursive bool
	visit     func(wire.FileInfo) error
}

func (l lister) list(parent *os.Root, name, prefix string) error {
	names, err := sortedNames(parent, name)
	if err != nil {
		return err
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, child := range names {
		relative := path.Join(prefix, child)
		// What vanishes during the listing is left out.
		if err := l.entry(dir, child, relative); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return explain(path.Join(l.target, relative), err)
		}
	}
	return nil
}

func (l lister) entry(dir *os.Root, name, relative string) error {
	if len(relative) > maxListedPath {
		return syscall.ENAMETOOLONG
	}
	stat, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	info := describe(relative, stat)
	switch stat.Mode().Type() {
	case fs.ModeSymlink:
		if info.Target, err = dir.Readlink(name); err != nil {
			return err
		}
	case fs.ModeDir, 0:
	default:
		return nil // sockets and FIFOs have no content to offer
	}
	if err := l.visit(info); err != nil || !stat.IsDir() || !l.recursive {
		return err
	}
	err = l.list(dir, name, relative)
	worded, ok := errors.AsType[*wire.Error](err) // from a directory that can be read and not searched
	if !errors.Is(err, fs.ErrPermission) && (!ok || worded.Reason != wire.Denied) {
		return err
	}
	return nil // its mode tells why it looks empty, and the rest is still of use
}

func sortedNames(parent *os.Root, name string) ([]string, error) {
	dir, err := open(parent, name, syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

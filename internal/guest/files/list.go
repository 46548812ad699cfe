//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// List writes a directory's files, directories and links to out as entries, sorted by name.
func List(file wire.File, out io.Writer) error {
	return withPath(file.Path, true, func(p rootedPath) error {
		top, err := open(p.Root, p.name, syscall.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer top.Close()
		l := lister{request: file, out: out}
		listErr := l.list(top, "")
		flushErr := l.flush() // the host gets the entries before a failure too
		return cmp.Or(listErr, flushErr)
	})
}

type lister struct {
	request wire.File
	out     io.Writer
	// unsent holds encoded entries, and content the last file that was read.
	unsent, content []byte
}

func (l *lister) list(opened *os.File, prefix string) error {
	names, err := opened.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(names)
	parent := dir(opened.Fd())
	for _, name := range names {
		// What vanishes during the listing is left out.
		if err := l.entry(parent, name, prefix+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return pathError(path.Join(l.request.Path, prefix, name), err)
		}
	}
	return nil
}

func (l *lister) entry(parent dir, name, relative string) error {
	if len(relative) > wire.MaxPath { // too deep for any program to name
		return syscall.ENAMETOOLONG
	}
	stat, err := parent.lstat(name)
	if err != nil {
		return err
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		if l.request.Inline && stat.Size <= wire.MaxInline {
			if entry, ok := l.read(parent, name, relative); ok {
				return l.send(entry)
			}
		}
		return l.send(entryOf(relative, 0, &stat))
	case unix.S_IFLNK:
		var target [wire.MaxPath]byte
		size, err := unix.Readlinkat(int(parent), name, target[:])
		if err != nil {
			return err
		}
		entry := entryOf(relative, fs.ModeSymlink, &stat)
		entry.Target = string(target[:size])
		return l.send(entry)
	case unix.S_IFDIR:
		entry := entryOf(relative, fs.ModeDir, &stat)
		if err := l.send(entry); err != nil || !l.request.Recursive {
			return err
		}
		err := l.descend(parent, name, relative)
		callErr, ok := errors.AsType[*wire.Error](err) // from a directory that can be read and not searched
		if errors.Is(err, fs.ErrPermission) || ok && callErr.Reason == wire.Denied {
			if !l.request.Inline {
				return nil // the rest of a listing is still of use
			}
			entry.Unreadable = true
			return l.send(entry)
		}
		return err
	}
	return nil // sockets and FIFOs have no content to offer
}

func (l *lister) descend(parent dir, name, relative string) error {
	fd, err := parent.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	opened := os.NewFile(uintptr(fd), name)
	defer opened.Close()
	return l.list(opened, relative+"/")
}

// read returns a small file with its content. It gives no reason for a failure,
// since the host then calls Read, which does.
func (l *lister) read(parent dir, name, relative string) (_ wire.Entry, ok bool) {
	fd, err := parent.open(name, unix.O_RDONLY|unix.O_NONBLOCK) // it may be a FIFO by now
	if err != nil {
		return wire.Entry{}, false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > wire.MaxInline {
		return wire.Entry{}, false
	}
	l.content = slices.Grow(l.content[:0], int(stat.Size))[:stat.Size]
	size, err := unix.Read(fd, l.content)
	entry := entryOf(relative, 0, &stat)
	entry.Inline, entry.Content = true, l.content
	return entry, err == nil && size == len(l.content)
}

func entryOf(name string, kind fs.FileMode, stat *unix.Stat_t) wire.Entry {
	return wire.Entry{
		FileInfo: newInfo(name, kind|fs.FileMode(stat.Mode).Perm(), stat.Size, time.Unix(stat.Mtim.Unix())),
	}
}

func (l *lister) send(entry wire.Entry) error {
	l.unsent = entry.Append(l.unsent)
	if len(l.unsent) < wire.ChunkSize {
		return nil
	}
	return l.flush()
}

func (l *lister) flush() error {
	_, err := l.out.Write(l.unsent)
	l.unsent = l.unsent[:0]
	return err
}

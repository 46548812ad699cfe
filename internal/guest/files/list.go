//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// List writes a directory's files, directories and links to out as entries, sorted by name.
func List(file wire.File, out io.Writer) error {
	return withExisting(file.Path, true, func(p *place) error {
		l := lister{request: file, out: out}
		listErr := l.list(p.parent, p.name, "")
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

func (l *lister) list(parent dir, name, prefix string) error {
	return parent.eachChild(name, func(opened dir, child string) error {
		// What vanishes during the listing is left out.
		if err := l.entry(opened, child, prefix+child); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return pathError(path.Join(l.request.Path, prefix, child), err)
		}
		return nil
	})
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
		return l.send(entryOf(relative, &stat))
	case unix.S_IFLNK:
		entry := entryOf(relative, &stat)
		if entry.Target, err = parent.readlink(name); err != nil {
			return err
		}
		return l.send(entry)
	case unix.S_IFDIR:
		entry := entryOf(relative, &stat)
		if err := l.send(entry); err != nil || !l.request.Recursive || slices.Contains(l.request.Prune, name) {
			return err
		}
		err := l.list(parent, name, relative+"/")
		if wire.HasReason(pathError(name, err), wire.Denied) { // the rest of a listing is still of use
			entry.Unreadable = true
			return l.send(entry)
		}
		return err
	}
	return nil // devices, sockets and FIFOs have no content to offer
}

// read returns a small file with its content. It gives no reason for a failure,
// since the host then calls Read, which does.
func (l *lister) read(parent dir, name, relative string) (_ wire.Entry, ok bool) {
	fd, err := parent.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY) // it may be a FIFO by now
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
	entry := entryOf(relative, &stat)
	entry.Inline, entry.Content = true, l.content
	return entry, err == nil && size == len(l.content)
}

func entryOf(name string, stat *unix.Stat_t) wire.Entry {
	return wire.Entry{FileInfo: describe(name, stat)}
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

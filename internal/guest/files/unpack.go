//go:build linux

package files

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// maxUnpackTime is when Unpack stops early, well before the host would take it
// for hung. On a watched disk that is nearly full, each file costs a count of all the others.
const maxUnpackTime = 10 * time.Second

// Unpack stores entries below a directory, in order, as Write, Mkdir and Symlink would, and returns how many.
// It stops at the first that fails, or that would follow a link below the directory. The host can so check
// names against the policy without resolving each, and it repeats that entry with the calls of a single file,
// where links are resolved and errors explained.
func Unpack(file wire.File, in io.Reader, disk Disk) (stored int, err error) {
	err = withExisting(file.Path, true, func(p *place) error {
		top, err := p.parent.openDir(p.name, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer top.close()
		u := unpacker{
			top: top, current: top, disk: disk, sync: file.Sync, pendingPaths: map[string]bool{},
		}
		if u.sync {
			u.group = groupSize(u.top)
		}
		defer func() {
			u.leave()
			_ = u.commit() // as for a failure below
			stored = u.stored
		}()
		entries := wire.NewEntryReader(in)
		for began := time.Now(); time.Since(began) < maxUnpackTime; u.stored++ {
			entry, err := entries.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			if u.store(entry) != nil {
				return nil // the host repeats it with a call of its own, which gives the reason
			}
		}
		return nil
	})
	return stored, err
}

type unpacker struct {
	// current stays open from one entry to the next. Its path below top is prefix, which is empty or ends in a slash.
	top, current dir
	prefix       string
	disk         Disk
	sync         bool
	stored       int

	// Up to group files are pending, so that they reach the disk together. Each has its entry's index in
	// indexes and its path in pendingPaths. openDirs has the directories that stay open for them.
	group        int
	pending      []*tempFile
	indexes      []int
	pendingPaths map[string]bool
	openDirs     []dir
}

func (u *unpacker) store(entry wire.Entry) error {
	if !fs.ValidPath(strings.ToValidUTF8(entry.Path, "?")) {
		return fs.ErrInvalid
	}
	parent, name := path.Split(entry.Path)
	if err := u.changeDir(parent); err != nil {
		return err
	}
	if entry.Mode.IsDir() {
		return u.enter(name, entry.Mode.Perm())
	}
	if err := u.commitIfPending(name); err != nil {
		return err
	}
	if entry.Mode.Type() == fs.ModeSymlink {
		return u.current.symlink(name, entry.Target)
	}
	if entry.Size > u.disk.Available() {
		return syscall.ENOSPC
	}
	u.disk.Charge(entry.Size)
	f, err := u.current.newTempFile(name, wire.File{
		Overwrite: true, Force: true, Mode: entry.Mode, ModTime: entry.ModTime, Sync: u.sync,
	}, func(out *os.File) error {
		_, err := out.Write(entry.Content)
		return err
	})
	if err != nil {
		return err
	}
	u.pending, u.indexes, u.pendingPaths[entry.Path] = append(u.pending, f), append(u.indexes, u.stored), true
	if len(u.pending) >= u.group {
		return u.commit()
	}
	return nil
}

// commitIfPending keeps the order of entries that have one path.
func (u *unpacker) commitIfPending(name string) error {
	if u.pendingPaths[u.prefix+name] {
		return u.commit()
	}
	return nil
}

// commit links the pending files. If one fails, only the entries before it count as stored. Only an upload of
// a few files waits until their names are durable too.
func (u *unpacker) commit() error {
	published, err := commitAll(u.pending, u.stored <= maxFsyncs)
	if err != nil {
		u.stored = u.indexes[published]
	}
	for _, f := range u.pending {
		f.discard()
	}
	for _, parent := range u.openDirs {
		parent.close()
	}
	u.pending, u.indexes, u.openDirs = u.pending[:0], u.indexes[:0], u.openDirs[:0]
	clear(u.pendingPaths)
	return err
}

// changeDir goes to the directory with that prefix, and makes what is missing on the way.
func (u *unpacker) changeDir(prefix string) error {
	if !strings.HasPrefix(prefix, u.prefix) {
		u.leave()
	}
	for len(u.prefix) < len(prefix) {
		name, _, _ := strings.Cut(prefix[len(u.prefix):], "/")
		if err := u.enter(name, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// enter goes down to a child of the current directory, which it makes if need be.
func (u *unpacker) enter(name string, mode fs.FileMode) error {
	if err := u.commitIfPending(name); err != nil {
		return err
	}
	opened, err := u.current.openDir(name, unix.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		err = unix.Mkdirat(int(u.current), name, uint32(mode))
		if err == nil {
			opened, err = u.current.openDir(name, unix.O_RDONLY)
		}
	}
	if err != nil {
		return err
	}
	prefix := u.prefix + name + "/"
	u.leave()
	u.current, u.prefix = opened, prefix
	return nil
}

// leave goes back to the top.
func (u *unpacker) leave() {
	switch {
	case u.current == u.top:
	case len(u.pending) > 0 && u.pending[len(u.pending)-1].parent == u.current:
		u.openDirs = append(u.openDirs, u.current)
	default:
		u.current.close()
	}
	u.current, u.prefix = u.top, ""
}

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

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// maxUnpackTime is when Unpack stops early, well before the host would take it
// for hung. On a watched disk that is nearly full, each file costs a count of all the others.
const maxUnpackTime = 10 * time.Second

// Unpack stores entries below a directory, in order, as Write, Mkdir and Symlink
// would, and returns how many. It stops at the first that fails, or that would
// follow a link below the directory, since the host has judged only the names.
// room says how many bytes a file may have.
func Unpack(target string, in io.Reader, room func() int64) (stored int, err error) {
	err = at(target, true, func(p place) error {
		top, err := open(p.Root, p.name, syscall.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer top.Close()
		u := unpacker{top: dir(top.Fd()), current: dir(top.Fd()), room: room}
		defer u.leave()
		entries := wire.NewEntryReader(in)
		for began := time.Now(); time.Since(began) < maxUnpackTime; stored++ {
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
	room         func() int64
}

func (u *unpacker) store(entry wire.Entry) error {
	if !fs.ValidPath(strings.ToValidUTF8(entry.Path, "?")) {
		return errOutside
	}
	parent, name := path.Split(entry.Path)
	if err := u.changeDir(parent); err != nil {
		return err
	}
	switch entry.Mode.Type() {
	case fs.ModeDir:
		return u.enter(name, entry.Mode.Perm())
	case fs.ModeSymlink:
		return u.current.symlink(name, entry.Target)
	}
	if entry.Size > u.room() {
		return syscall.ENOSPC
	}
	return u.current.writeFile(name, wire.File{Overwrite: true, Mode: entry.Mode, ModTime: entry.ModTime}, func(out *os.File) error {
		_, err := out.Write(entry.Content)
		return err
	})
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
	fd, err := u.current.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) {
		if err = unix.Mkdirat(int(u.current), name, uint32(mode)); err == nil {
			fd, err = u.current.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	prefix := u.prefix + name + "/"
	u.leave()
	u.current, u.prefix = dir(fd), prefix
	return nil
}

// leave goes back to the top.
func (u *unpacker) leave() {
	if u.current != u.top {
		_ = unix.Close(int(u.current)) // nothing was written through it
	}
	u.current, u.prefix = u.top, ""
}

//go:build linux

package files

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Resolve returns target with its links resolved.
func Resolve(target string) (resolved string, err error) {
	err = withPlace(target, true, func(p *place) error {
		resolved = p.path
		return nil
	})
	return resolved, err
}

// Stat describes what target leads to.
func Stat(target string) (info wire.FileInfo, err error) {
	err = withExisting(target, true, func(p *place) error {
		stat, err := p.parent.lstat(p.name)
		info = describe(p.path, &stat)
		return err
	})
	return info, err
}

// Describe is Stat with the owner's ids, and with Target if target itself is a link. A link that cannot be
// followed is described itself.
func Describe(target string) (info wire.FileInfo, uid, gid uint32, err error) {
	var link string
	look := func(p *place) error {
		stat, err := p.parent.lstat(p.name)
		if err != nil {
			return err
		}
		info, uid, gid = describe(p.path, &stat), stat.Uid, stat.Gid
		if info.Mode.Type() == fs.ModeSymlink {
			link, err = p.parent.readlink(p.name)
		}
		return err
	}
	if err = withExisting(target, false, look); link != "" {
		_ = withExisting(target, true, look) // a failure leaves the link's own description
	}
	info.Target = link
	return info, uid, gid, err
}

func describe(name string, stat *unix.Stat_t) wire.FileInfo {
	info := wire.FileInfo{
		Path: name, Mode: fs.FileMode(stat.Mode).Perm(), Size: stat.Size, ModTime: time.Unix(stat.Mtim.Unix()).UTC(),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		info.Mode, info.Size = info.Mode|fs.ModeDir, 0
	case unix.S_IFLNK:
		info.Mode |= fs.ModeSymlink
	default:
		info.Mode |= fs.ModeIrregular
	}
	// A program can set any time, but RFC 3339 has four digits for the year.
	if year := info.ModTime.Year(); year < 1 || year > 9999 {
		info.ModTime = time.Unix(0, 0).UTC()
	}
	return info
}

// Read announces a regular file, then copies to out exactly the size it announced.
func Read(target string, announce func(wire.FileInfo) error, out io.Writer) error {
	return withExisting(target, true, func(p *place) error {
		file, stat, err := p.parent.openRegular(p.name, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		info, content := describe(p.path, &stat), io.Reader(file)
		// The files of /sys claim to be empty or a page long, so a small file's size is what reading it gives.
		if info.Size <= wire.ChunkSize {
			whole, err := io.ReadAll(io.LimitReader(file, wire.MaxInline))
			if err != nil {
				return err
			}
			info.Size, content = int64(len(whole)), bytes.NewReader(whole)
		}
		if err := announce(info); err != nil {
			return err
		}
		copied, err := io.CopyBuffer(out, io.LimitReader(content, info.Size),
			make([]byte, min(info.Size+1, wire.ChunkSize)))
		if err == nil && copied < info.Size {
			err = errors.New("it shrank while it was read; try again")
		}
		return err
	})
}

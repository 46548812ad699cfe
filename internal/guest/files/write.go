//go:build linux

package files

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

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
	store := func(out *os.File) (err error) {
		written, err = fill(out, content, room)
		return err
	}
	err = withPlace(file.Path, true, func(p *place) error {
		if err := p.makeParents(); err != nil {
			return err
		}
		p.reopenForSync()
		f, err := p.parent.newTempFile(p.name, file, store)
		if errors.Is(err, errInPlace) {
			return writeInPlace(p, file, store)
		}
		if err != nil {
			return err
		}
		defer f.discard()
		if _, err = commitAll([]*tempFile{f}, true); !errors.Is(err, syscall.EBUSY) {
			return err
		}
		// The file is a mount point, as /etc/hosts is in a container. By now the new content has a name.
		whole, _, err := p.parent.openRegular(f.temp, unix.O_RDONLY)
		if err != nil {
			return err
		}
		defer whole.Close()
		return overwrite(p, whole, file.Sync)
	})
	return written, err
}

// reopenForSync opens the parent for reading, as fsync needs, if its mode allows that.
func (p *place) reopenForSync() {
	if readable, err := p.parent.openDir(".", unix.O_RDONLY); err == nil {
		p.parent.close()
		p.parent = readable
	}
}

// writeInPlace gathers the content in /tmp first, so that an upload that breaks off changes nothing.
func writeInPlace(p *place, file wire.File, store func(*os.File) error) error {
	tmp, err := dir(unix.AT_FDCWD).openDir(wire.Tmp, unix.O_PATH)
	if err != nil {
		return err
	}
	defer tmp.close()
	whole, err := tmp.newTempFile(tempName(), wire.File{Mode: 0o600}, store)
	if err != nil {
		return err
	}
	defer whole.discard()
	return overwrite(p, whole.out, file.Sync)
}

// overwrite gives a file the content of another. It reserves the room first, so that a full disk changes nothing.
func overwrite(p *place, whole *os.File, sync bool) error {
	size, err := whole.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	out, _, err := p.parent.openRegular(p.name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := unix.Fallocate(int(out.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, syscall.ENOSPC) {
		return err
	}
	if _, err := io.Copy(out, io.NewSectionReader(whole, 0, size)); err != nil {
		return err
	}
	if err := out.Truncate(size); err != nil || !sync {
		return err
	}
	return out.Sync()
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

// Mkdir makes a directory and its parents, and reports whether it was missing. Its owner can always write to it,
// or nothing could be put inside.
func Mkdir(file wire.File) (made bool, err error) {
	err = withPlace(file.Path, true, func(p *place) error {
		if err := p.makeParents(); err != nil {
			return err
		}
		err := unix.Mkdirat(int(p.parent), p.name, uint32(cmp.Or(file.Mode.Perm(), 0o755)|0o700))
		made = err == nil
		if stat, statErr := p.parent.lstat(p.name); statErr == nil && isDir(&stat) {
			return nil
		}
		return err
	})
	return made, err
}

// Chown changes the owner of what target leads to.
func Chown(target string, uid, gid int) error {
	return withExisting(target, true, func(p *place) error {
		return unix.Fchownat(int(p.parent), p.name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// Symlink makes a link, in place of any file or link.
func Symlink(file wire.File) error {
	return withPlace(file.Path, false, func(p *place) error {
		if err := p.makeParents(); err != nil {
			return err
		}
		return p.parent.symlink(p.name, file.Target)
	})
}

// Remove deletes a file, a link or a directory.
func Remove(file wire.File) error {
	return withExisting(file.Path, false, func(p *place) error {
		if p.isFixed() {
			return errors.New("this directory cannot be deleted; delete what is in it")
		}
		return p.parent.remove(p.name, file.Recursive)
	})
}

// isFixed reports whether the place is, or holds, a directory that every space has.
// Only some backends make those mount points.
func (p *place) isFixed() bool {
	return p.name == "." || slices.ContainsFunc(wire.WritableDirs, func(dir string) bool {
		return strings.HasPrefix(dir+"/", p.path+"/")
	})
}

//go:build linux

// Package files carries out file calls inside the sandbox.
//
// The kernel gives these calls the rights of the workload's user, so they reach what a command could. The
// exception is /proc, where a process may open its own memory and descriptors whatever its user, and the
// guest's must stay out of the workload's reach. So the kernel never follows a link here. Paths are walked a name
// at a time from an open directory, links are read as text, and no directory of procfs is entered. That holds
// whatever links the workload swaps in meanwhile.
//
// A call makes all its system calls on the caller's goroutine, whose thread may have another user's ids.
//
// The guest neither reads nor writes tar. List and Unpack exchange batches of wire.Entry with the host, with
// small files inline, because a call for each file costs many times what a small file does. The host checks
// each entry against the policy, so the guest needs no copy of that and stays small.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

const maxLinks = 40

// ErrProcfs says that a path leads into /proc.
var ErrProcfs = errors.New("in /proc")

var errNotRegular = errors.New("not a regular file")

// A place is where a path leads: a name in an open directory. It need not exist.
type place struct {
	// parent is the last directory on the way that exists, opened with O_PATH.
	parent dir
	// missing are the directories between parent and name.
	missing []string
	// name is "." for the root directory.
	name string
	// path is absolute, with its links resolved.
	path string
}

// withPlace runs action on the place that target leads to, and passes any error through pathError.
func withPlace(target string, followLast bool, action func(*place) error) error {
	p := &place{parent: unix.AT_FDCWD}
	defer func() { p.parent.close() }()
	err := p.walk(target, followLast)
	if err == nil {
		err = action(p)
	}
	return pathError(target, err)
}

// withExisting is withPlace for an action that needs the directories on the way.
func withExisting(target string, followLast bool, action func(*place) error) error {
	return withPlace(target, followLast, func(p *place) error {
		if len(p.missing) > 0 {
			return syscall.ENOENT
		}
		return action(p)
	})
}

// OpenDir opens a directory with O_PATH, if the caller may enter it. Its errors are the system's own, but for
// ErrProcfs.
func OpenDir(target string) (*os.File, error) {
	p := &place{parent: unix.AT_FDCWD}
	defer func() { p.parent.close() }()
	if err := p.walk(target, true); err != nil {
		return nil, err
	}
	if len(p.missing) > 0 {
		return nil, syscall.ENOENT
	}
	if err := p.enter(p.name); err != nil {
		return nil, err
	}
	// Looking up "." inside it needs the same rights as entering it.
	opened, err := p.parent.open(".", unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(opened), target), nil
}

// walk follows an absolute path as far as it exists.
func (p *place) walk(target string, followLast bool) error {
	for rest, links := splitNames(path.Clean(target)), 0; len(rest) > 0; {
		name := rest[0]
		rest = rest[1:]
		isLast := len(rest) == 0 && name != "/" && name != ".."
		var err error
		if !isLast {
			err = p.enter(name)
			switch {
			case err == nil:
				continue
			case errors.Is(err, fs.ErrNotExist) && len(rest) > 0 && !slices.Contains(rest, ".."):
				p.missing = append([]string{name}, rest[:len(rest)-1]...)
				p.name, p.path = rest[len(rest)-1], path.Join(p.path, name, path.Join(rest...))
				return nil
			case !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.ELOOP):
				return err
			}
		}
		link, linkErr := p.parent.readlink(name)
		if isLast && (linkErr != nil || !followLast) { // any real fault shows when the place is used
			p.name, p.path = name, path.Join(p.path, name)
			return nil
		}
		if linkErr != nil {
			return err
		}
		if isLast && p.parent.isPlanted(name) {
			return syscall.EACCES
		}
		links++
		if links > maxLinks {
			return syscall.ELOOP
		}
		rest = append(splitNames(link), rest...)
	}
	p.name = "."
	return nil
}

// isPlanted reports whether a link is another user's, in a directory such as /tmp. With fs.protected_symlinks,
// Linux follows no such link at the end of a path, since it could turn root's rights on a file of its maker's choice.
func (d dir) isPlanted(link string) bool {
	const shared = unix.S_ISVTX | unix.S_IWOTH
	var own unix.Stat_t
	if unix.Fstat(int(d), &own) == nil && own.Mode&shared != shared {
		return false
	}
	stat, err := d.lstat(link)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFLNK { // it has been swapped meanwhile
		return true
	}
	return stat.Uid != own.Uid && int(stat.Uid) != unix.Geteuid()
}

// splitNames returns the steps of a path, of which the first is "/" for an absolute one.
func splitNames(text string) []string {
	names := slices.DeleteFunc(strings.Split(text, "/"), func(name string) bool { return name == "" || name == "." })
	if path.IsAbs(text) {
		return slices.Insert(names, 0, "/")
	}
	return names
}

// enter is one step of walk.
func (p *place) enter(name string) error {
	next, err := p.parent.openDir(name, unix.O_PATH)
	if err != nil {
		return err
	}
	p.parent.close()
	p.parent, p.path = next, path.Join(p.path, name)
	if name == "/" {
		p.path = name
	}
	return nil
}

// makeParents makes the missing directories.
func (p *place) makeParents() error {
	for ; len(p.missing) > 0; p.missing = p.missing[1:] {
		if err := unix.Mkdirat(int(p.parent), p.missing[0], 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		next, err := p.parent.openDir(p.missing[0], unix.O_PATH)
		if err != nil {
			return err
		}
		p.parent.close()
		p.parent = next
	}
	return nil
}

// pathError turns a filesystem error into one that names the caller's path.
func pathError(target string, err error) error {
	if callErr := new(wire.Error); err == nil || errors.As(err, &callErr) {
		return err
	}
	fail := func(reason wire.Reason, format string) error {
		return &wire.Error{Reason: reason, Message: fmt.Sprintf(format, target)}
	}
	switch {
	case errors.Is(err, ErrProcfs):
		return fail(wire.Denied, "%q leads into /proc, which file calls do not enter; use a command, such as cat")
	case errors.Is(err, errNotRegular):
		return fail(wire.Invalid, "%q is a device, a FIFO or a socket, and not a regular file; use a command")
	case errors.Is(err, fs.ErrNotExist):
		return fail(wire.NotFound, "%q does not exist")
	case errors.Is(err, syscall.ENOTEMPTY): // before ErrExist, which it also is
		return fail(wire.NotEmpty, "%q is a directory that is not empty")
	case errors.Is(err, fs.ErrExist):
		return fail(wire.Exists, "%q already exists")
	case errors.Is(err, syscall.EISDIR):
		return fail(wire.IsDirectory, "%q is a directory")
	case errors.Is(err, syscall.ENOTDIR):
		return fail(wire.NotDirectory, "%q needs a directory where there is a file")
	case errors.Is(err, syscall.EROFS):
		return fail(wire.ReadOnly, "%q is on a read-only filesystem; write under /workspace, /tmp or ~, "+
			`or change the image's own files in a space with "sudo"`)
	case errors.Is(err, fs.ErrPermission):
		return fail(wire.Denied, "permission denied for %q; check its owner and mode, and its directory's")
	case errors.Is(err, syscall.EBUSY):
		return fail(wire.Invalid, "%q is a mount point, or holds one; move or delete what is in it")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fail(wire.DiskFull,
			"no room for %q: the space's disk is full, or the machine's; delete files or raise limits.diskMb")
	}
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno
	}
	return &wire.Error{Reason: wire.Invalid, Message: fmt.Sprintf("%q: %v", target, err)}
}

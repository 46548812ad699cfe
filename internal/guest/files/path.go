//go:build linux

// Package files carries out file calls inside the sandbox.
//
// The kernel gives these calls the workload's rights. They also stay inside the writable directories, whatever
// links the workload swaps in, because the guest can open parts of its own /proc entry that the workload must
// not see.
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
	"strings"
	"syscall"

	"github.com/agent-spaces/spaces/internal/wire"
)

const maxLinks = 40

var errOutside = errors.New("outside the writable directories")

// A rootedPath is a name under one of the writable directories.
type rootedPath struct {
	*os.Root
	name string
}

func (p rootedPath) path() string { return path.Join(p.Name(), p.name) }

// withPath resolves target, runs action on it if it lies in a writable directory, and passes any error through
// pathError.
func withPath(target string, followLast bool, action func(rootedPath) error) error {
	resolved, err := resolve(target, followLast)
	if err != nil {
		return pathError(target, err)
	}
	for _, base := range wire.WritableDirs {
		if name, ok := strings.CutPrefix(resolved+"/", base+"/"); ok {
			root, err := os.OpenRoot(base)
			if err != nil {
				return pathError(target, err)
			}
			defer root.Close()
			return pathError(target, action(rootedPath{root, path.Clean(name)}))
		}
	}
	return pathError(target, errOutside)
}

// resolve follows the links in an absolute path, as far as the path exists.
// os.Root alone would refuse absolute links, which programs make all the time.
func resolve(target string, followLast bool) (string, error) {
	resolved, links := "/", 0
	for rest := strings.Split(path.Clean(target), "/"); len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if len(rest) == 0 && !followLast {
			return next, nil
		}
		link, err := os.Readlink(next)
		if err != nil {
			resolved = next // no link; any real fault shows when the path is used
			continue
		}
		links++
		if links > maxLinks {
			return "", syscall.ELOOP
		}
		if path.IsAbs(link) {
			resolved = "/"
		}
		rest = append(strings.Split(link, "/"), rest...)
	}
	return resolved, nil
}

// pathError turns a filesystem error into one that names the caller's path.
func pathError(target string, err error) error {
	if callErr := new(wire.Error); err == nil || errors.As(err, &callErr) {
		return err
	}
	name := strings.TrimPrefix(target, wire.Workspace+"/")
	fail := func(reason wire.Reason, format string) error {
		return &wire.Error{Reason: reason, Message: fmt.Sprintf(format, name)}
	}
	switch {
	case errors.Is(err, errOutside):
		return fail(wire.Outside, "%q leads outside /workspace, /tmp and the home directory")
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
		return fail(wire.Denied, "%q is on a read-only filesystem")
	case errors.Is(err, fs.ErrPermission):
		return fail(wire.Denied, "permission denied for %q; check its mode and its directory's")
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fail(wire.DiskFull,
			"no room for %q: the space's disk is full, or the machine's; delete files or raise limits.diskMb")
	}
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno
	}
	return &wire.Error{Reason: wire.Invalid, Message: fmt.Sprintf("%q: %v", name, err)}
}

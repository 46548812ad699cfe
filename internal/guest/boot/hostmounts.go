//go:build linux

package boot

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// attachHostMounts attaches volumes and other host directories. It runs after pivot_root and as the workload's
// user, so that this user owns the mount points that it makes.
func attachHostMounts(root wire.Root, files []*os.File) error {
	for _, hostMount := range root.Shares {
		err := errors.Join(attachHostMount(hostMount, int(files[hostMount.File].Fd())), files[hostMount.File].Close())
		if err != nil {
			return &wire.Error{
				Reason: wire.Exists, Message: fmt.Sprintf("cannot mount at %s: %v", hostMount.Target, err),
			}
		}
	}
	if root.SealLast == "" {
		return nil
	}
	return unix.MountSetattr(unix.AT_FDCWD, root.SealLast,
		unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func attachHostMount(hostMount wire.HostMount, mount int) error {
	var source unix.Stat_t
	if err := unix.Fstat(mount, &source); err != nil {
		return err
	}
	point, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	names := strings.Split(hostMount.Target[1:], "/")
	for i, name := range names {
		kind := uint32(unix.S_IFDIR)
		if i == len(names)-1 {
			kind = source.Mode & unix.S_IFMT
		}
		parent := point
		point, err = openMountPoint(parent, name, kind, !hostMount.Nested)
		_ = unix.Close(parent)
		if err != nil {
			return fmt.Errorf("make the mount point %q: %w", name, err)
		}
	}
	defer unix.Close(point)
	return unix.MoveMount(mount, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openMountPoint opens a directory or file, which it makes if need be. It follows no
// link. With displace, what the workload put in the way is renamed, since the
// space could otherwise never start again.
func openMountPoint(parent int, name string, kind uint32, displace bool) (int, error) {
	var stat unix.Stat_t
	err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && stat.Mode&unix.S_IFMT != kind {
		if !displace ||
			unix.Renameat(parent, name, parent, fmt.Sprintf("%.200s.displaced-%08x", name, rand.Uint32())) != nil {
			return -1, errors.New("a link or another kind of file is in the way; choose another target")
		}
		err = unix.ENOENT
	}
	if errors.Is(err, unix.ENOENT) {
		if kind == unix.S_IFDIR {
			err = unix.Mkdirat(parent, name, 0o755)
		} else {
			err = unix.Mknodat(parent, name, unix.S_IFREG|0o644, 0)
		}
	}
	if errors.Is(err, unix.EROFS) {
		return -1, errors.New("it is missing from a read-only directory; choose another target")
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat2(parent, name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

package native

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// swapRootAndAgent exchanges two of a sandbox's ids, and leaves the rest.
var swapRootAndAgent = []syscall.SysProcIDMap{
	{ContainerID: hostIDBase, HostID: hostIDBase + wire.UID, Size: 1},
	{ContainerID: hostIDBase + 1, HostID: hostIDBase + 1, Size: wire.UID - 1},
	{ContainerID: hostIDBase + wire.UID, HostID: hostIDBase, Size: 1},
	{ContainerID: hostIDBase + wire.UID + 1, HostID: hostIDBase + wire.UID + 1, Size: ownGuestUID - wire.UID},
}

// idmapped returns a detached mount of path, on which what the disk has as a
// map's ContainerID shows as its HostID. It needs root.
func (b *backend) idmapped(path string, uids, gids []syscall.SysProcIDMap) (*os.File, error) {
	mapping, err := b.userNamespace(identity{uids: uids, gids: gids})
	if err != nil {
		return nil, err
	}
	source, err := openExactly(path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	fd, err := unix.OpenTree(int(source.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return nil, err
	}
	tree := os.NewFile(uintptr(fd), path)
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping.Fd()), Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

// userNamespace returns a namespace with these maps, which lasts until the
// backend closes. Only a process can make one, so a guest is started for it.
func (b *backend) userNamespace(ids identity) (*os.File, error) {
	b.mappingsMu.Lock()
	defer b.mappingsMu.Unlock()
	key := fmt.Sprint(ids.uids, ids.gids)
	if known := b.mappings[key]; known != nil {
		return known, nil
	}
	process, control, err := b.cloneGuest(ids, nil, nil)
	if err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", process.Pid))
	if err == nil {
		b.mappings[key] = namespace
	}
	return namespace, errors.Join(err, endGuest(process, false), control.Close())
}

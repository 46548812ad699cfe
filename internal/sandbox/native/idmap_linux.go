package native

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/wire"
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
func (b *backend) idmapped(path string, ids idMaps) (*os.File, error) {
	tree, err := mounts.Bind(path, true)
	if err != nil {
		return nil, err
	}
	if err := b.idmap(tree, ids); err != nil {
		return nil, errors.Join(err, tree.Close())
	}
	return tree, nil
}

func (b *backend) idmap(tree *os.File, ids idMaps) error {
	mapping, err := b.userNamespace(ids)
	if err != nil {
		return err
	}
	return mounts.Seal(tree, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(mapping.Fd())})
}

// userNamespace returns a namespace with these maps, which lasts until the
// backend closes. Only a process can make one, so a mounter is started for it.
func (b *backend) userNamespace(ids idMaps) (*os.File, error) {
	b.mappingsMu.Lock()
	defer b.mappingsMu.Unlock()
	key := fmt.Sprint(ids.uids, ids.gids)
	if known := b.mappings[key]; known != nil {
		return known, nil
	}
	holder, err := b.startMounter(ids)
	if err != nil {
		return nil, err
	}
	defer holder.stop()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.process.Pid))
	if err == nil {
		b.mappings[key] = namespace
	}
	return namespace, err
}

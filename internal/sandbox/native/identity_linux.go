package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/agent-spaces/spaces/internal/datadir/subid"
	"github.com/agent-spaces/spaces/internal/sandbox/native/oci"
	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// hostIDBase starts a range of ids that neither distributions nor systemd
	// hand out. Files in kept spaces carry them, so it can never change.
	hostIDBase = 0x70000000
	// ownGuestUID lies just past the ids that an image can use.
	ownGuestUID = 65536
	// In a container that has only 65536 ids, the two below nobody's serve, and that one is a template's root.
	smallRangeHostID = 65532
)

// idMaps are those of a user namespace.
type idMaps struct{ uids, gids []syscall.SysProcIDMap }

// An identity maps the sandbox's users to the host's. The host's root is never mapped.
type identity struct {
	idMaps
	// guestUID is the guest's id in the sandbox.
	guestUID int
	// hostUID and hostGID are the workload's ids on the host.
	hostUID, hostGID int
	// machineRoot is set for root outside any user namespace.
	machineRoot bool
	// subordinate is set if agent is the ordinary user who runs spaces, and all other ids are from /etc/subuid.
	subordinate bool
}

func (i identity) sharedUID() bool { return i.guestUID == wire.UID }

// workload returns, for a server that is root, the host's ids of the sandbox's root or else of agent.
func (i identity) workload(root bool) (uid, gid int) {
	if root {
		return hostIDBase, hostIDBase
	}
	return i.hostUID, i.hostGID
}

// rangeName tells ranges of subordinate ids apart in a file's name.
func (i identity) rangeName() string { return fmt.Sprint(i.uids[0].HostID, ".", i.gids[0].HostID) }

// imageOwner gives an image's files the ids that a sandbox has. Where the
// workload has only one, they are all its own.
func (i identity) imageOwner() oci.Owner {
	switch {
	case i.sharedUID():
		return oci.Owner{}
	case i.hostUID == smallRangeHostID:
		return oci.Owner{Base: smallRangeHostID, Count: 1}
	}
	return oci.Owner{Base: hostIDBase, Count: ownGuestUID}
}

// nestedIDs are an identity in two steps: a template's maps, and those of each guest below it.
type nestedIDs struct {
	outer, inner idMaps
	// These are in the template's ids. Its own user, unless zero,
	// is one to change to, so that no warm parent owns a guest's namespace.
	ownUser, workloadUser, workloadGroup int
}

// nested gives a template the host's numbers. withRoot adds a root, since only
// that may write the maps of an untraceable guest; see sealGuest.
func (i identity) nested(withRoot bool) nestedIDs {
	rootUID, rootGID := i.templateRoot()
	root := idMaps{
		[]syscall.SysProcIDMap{{HostID: rootUID, Size: 1}}, []syscall.SysProcIDMap{{HostID: rootGID, Size: 1}},
	}
	if withRoot && i.sharedUID() {
		inside := []syscall.SysProcIDMap{{ContainerID: wire.UID, Size: 1}}
		return nestedIDs{outer: root, inner: idMaps{inside, inside}}
	}
	same := func(ranges []syscall.SysProcIDMap) (maps []syscall.SysProcIDMap) {
		for _, ids := range ranges {
			maps = append(maps, syscall.SysProcIDMap{ContainerID: ids.HostID, HostID: ids.HostID, Size: ids.Size})
		}
		return maps
	}
	ids := nestedIDs{
		outer: idMaps{same(i.uids), same(i.gids)}, inner: i.idMaps, workloadUser: i.hostUID, workloadGroup: i.hostGID,
	}
	if !i.sharedUID() {
		ids.ownUser = rootUID - 1 // the guest's
	}
	if withRoot {
		ids.outer = idMaps{append(ids.outer.uids, root.uids...), append(ids.outer.gids, root.gids...)}
	}
	return ids
}

// templateRoot returns the host's ids of a template's root. Where there are ids to spare, no sandbox has them.
func (i identity) templateRoot() (uid, gid int) {
	if i.sharedUID() {
		return i.hostUID, i.hostGID
	}
	last := i.uids[len(i.uids)-1]
	return last.HostID + last.Size, last.HostID + last.Size
}

// applyTo gives these ids to the new user namespace of a child.
func (i idMaps) applyTo(pid int) error {
	write := func(file, text string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), []byte(text), 0)
	}
	if os.Geteuid() != 0 {
		if len(i.uids) > 1 {
			return subid.Maps{UIDs: i.uids, GIDs: i.gids}.Apply(pid)
		}
		// Without privilege, a group can be mapped only after this.
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	}
	return errors.Join(write("uid_map", formatIDMap(i.uids)), write("gid_map", formatIDMap(i.gids)))
}

func formatIDMap(ranges []syscall.SysProcIDMap) string {
	var text strings.Builder
	for _, ids := range ranges {
		fmt.Fprintln(&text, ids.ContainerID, ids.HostID, ids.Size)
	}
	return text.String()
}

func chooseIdentity() (identity, error) {
	uid, gid := os.Geteuid(), os.Getegid()
	single := func(inside, host int) syscall.SysProcIDMap {
		return syscall.SysProcIDMap{ContainerID: inside, HostID: host, Size: 1}
	}
	if uid != 0 {
		// Without privilege a process can map only itself.
		return identity{
			idMaps: idMaps{
				[]syscall.SysProcIDMap{single(wire.UID, uid)}, []syscall.SysProcIDMap{single(wire.UID, gid)},
			},
			guestUID: wire.UID, hostUID: uid, hostGID: gid,
		}, nil
	}

	available, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return identity{}, unavailable("this kernel has no user namespaces (%v)", err)
	}
	covers := func(first, count int) bool {
		for line := range strings.Lines(string(available)) {
			var start, outside, size int
			_, err := fmt.Sscan(line, &start, &outside, &size)
			if err == nil && start <= first && first+count <= start+size {
				return true
			}
		}
		return false
	}
	switch {
	case covers(hostIDBase, ownGuestUID+2):
		ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: hostIDBase, Size: ownGuestUID + 1}}
		return identity{
			idMaps: idMaps{ids, ids}, guestUID: ownGuestUID,
			hostUID: hostIDBase + wire.UID, hostGID: hostIDBase + wire.UID, machineRoot: covers(0, 1<<32-1),
		}, nil
	case covers(smallRangeHostID, 3):
		ids := []syscall.SysProcIDMap{single(wire.UID, smallRangeHostID), single(ownGuestUID, smallRangeHostID+1)}
		return identity{
			idMaps: idMaps{ids, ids}, guestUID: ownGuestUID, hostUID: smallRangeHostID, hostGID: smallRangeHostID,
		}, nil
	}
	return identity{}, unavailable(
		"root has no other user ids here to run a space as; " +
			"run spaces as an ordinary user, or give this container 65536 ids")
}

// withSudo returns the identity of a sandbox that has all its ids, or says what the machine lacks for one.
// diskErr says why there are no loop disks.
func (i identity) withSudo(diskErr error) (identity, error) {
	if !i.sharedUID() {
		if diskErr != nil {
			return i, fmt.Errorf("%w; run spaces as the machine's root with loop devices and e2fsprogs, "+
				"or as an ordinary user with a range in /etc/subuid", diskErr)
		}
		return i, nil
	}
	maps, err := subid.Find(wire.UID)
	i.idMaps, i.guestUID, i.subordinate = idMaps{maps.UIDs, maps.GIDs}, ownGuestUID, true
	return i, err
}

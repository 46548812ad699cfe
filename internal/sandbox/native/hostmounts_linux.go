package native

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A hostMount is one of a spec's mounts of a host path, checked and opened.
type hostMount struct {
	target string
	isDir  bool
	// nested is set if the target lies in another hostMount.
	nested bool
	// tree is the detached mount.
	tree *os.File
}

func within(path, dir string) bool { return dir == "/" || strings.HasPrefix(path+"/", dir+"/") }

// needsMountPoint reports whether the target lies in the read-only image, where the skeleton must supply it.
func (s hostMount) needsMountPoint() bool {
	return !s.nested && !slices.ContainsFunc(wire.WritableDirs, func(dir string) bool { return within(s.target, dir) })
}

func (s hostMount) addMountPoint(skeleton hostimage.Skeleton) {
	if s.isDir {
		skeleton.Dir(s.target)
	} else {
		skeleton.File(s.target, "")
	}
}

func closeHostMounts(hostMounts []hostMount) {
	for _, hostMount := range hostMounts {
		_ = hostMount.tree.Close() // it may be nil
	}
}

// openHostMounts returns the spec's mounts, outermost first.
func (b *backend) openHostMounts(spec sandbox.Spec) (hostMounts []hostMount, err error) {
	all := spec.Mounts.List()
	slices.SortFunc(all, func(a, b sandbox.Mount) int { return cmp.Compare(a.Target, b.Target) })
	var fresh mounter // the backend's may not see what the host has mounted since it started
	defer fresh.stop()
	for i, mount := range all {
		opened, err := b.openHostMount(mount, all, spec, &fresh)
		if i > 0 && all[i-1].Target == mount.Target {
			err = protocol.Errorf(protocol.CodeValidation,
				"two mounts have the target %s; give each its own", mount.Target)
		}
		opened.nested = slices.ContainsFunc(all[:i], func(outer sandbox.Mount) bool {
			return within(mount.Target, outer.Target)
		})
		hostMounts = append(hostMounts, opened)
		if err != nil {
			closeHostMounts(hostMounts)
			return nil, err
		}
	}
	return hostMounts, nil
}

func (b *backend) openHostMount(
	mount sandbox.Mount, all []sandbox.Mount, spec sandbox.Spec, unprivileged *mounter,
) (hostMount, error) {
	refuse := func(code protocol.Code, why any) (hostMount, error) {
		return hostMount{}, protocol.Errorf(code, "cannot mount %s at %s: %v", mount.Source, mount.Target, why)
	}
	if !filepath.IsAbs(mount.Source) || !filepath.IsAbs(mount.Target) ||
		filepath.Clean(mount.Target) != mount.Target || mount.Target == "/" ||
		within(mount.Target, "/proc") || within(mount.Target, "/sys") || within(mount.Target, "/dev") {
		return refuse(protocol.CodeValidation,
			"give absolute paths, and a target below / that is outside /proc, /sys and /dev")
	}
	source, info, err := b.checkSource(mount.Source, all)
	if err != nil {
		return refuse(protocol.CodeValidation, err)
	}
	opened, seal := hostMount{target: mount.Target, isDir: info.IsDir()}, uint64(nosuidNodev)
	if mount.ReadOnly {
		seal = readOnly
	}
	if !b.ids.sharedUID() { // or else the workload is the user already
		owner := info.Sys().(*syscall.Stat_t)
		uid, gid := b.ids.workload(spec.Root)
		opened.tree, err = b.idmapped(source, idMaps{
			mapOwner(int(owner.Uid), uid, spec.Sudo), mapOwner(int(owner.Gid), gid, spec.Sudo),
		})
		if err == nil {
			return opened, mounts.Seal(opened.tree, unix.MountAttr{Attr_set: seal})
		}
		if !mount.ReadOnly {
			return refuse(protocol.CodeNotSupported,
				"a writable mount needs a filesystem with idmapped mounts, such as ext4, XFS or Btrfs ("+
					err.Error()+"); mount it read-only, or run spaces as its owner")
		}
	}
	trees, err := unprivileged.run(b, b.ids,
		wire.MountJob{Mounts: []wire.Detached{{Source: source, NoLinks: true, Seal: seal}}})
	if err != nil {
		return hostMount{}, explainRefusal(err)
	}
	opened.tree = trees[0]
	return opened, nil
}

// mapOwner shows a mount's owner as the workload's id. Only an id that is mapped can make a file, so with sudo the
// other of root and agent is mapped too, to the id that it has on the host.
func mapOwner(owner, workload int, sudo bool) []syscall.SysProcIDMap {
	ids := []syscall.SysProcIDMap{{ContainerID: owner, HostID: workload, Size: 1}}
	other := hostIDBase
	if workload == hostIDBase {
		other += wire.UID
	}
	if sudo && other != owner {
		ids = append(ids, syscall.SysProcIDMap{ContainerID: other, HostID: other, Size: 1})
	}
	return ids
}

// checkSource resolves a source's links, and refuses one that a space must not have.
func (b *backend) checkSource(path string, all []sandbox.Mount) (source string, info os.FileInfo, err error) {
	if source, err = filepath.EvalSymlinks(path); err != nil {
		return "", nil, err
	}
	if info, err = os.Stat(source); err != nil {
		return "", nil, err
	}
	return source, info, sandbox.CheckSource(path, all, b.dir)
}

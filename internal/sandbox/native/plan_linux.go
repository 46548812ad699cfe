package native

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/wire"
)

// The guest attaches these for a moment, at directories that it mounts on afterwards.
const (
	filesStage = wire.SharedMemory
	rootStage  = wire.Tmp
)

// A plan is what one sandbox adds to its template's mounts.
type plan struct {
	wire.Root
	disk diskLayout
	// detached are the mounts that the host opens for the guest. The first has
	// index 1 among the guest's files, and the host mounts follow the last.
	detached []wire.Detached
	// swapped, if set, is a snapshot that another user took. It becomes an idmapped layer in which root and
	// agent trade places, so that no file is copied or chowned.
	swapped string
	// onHost are the overlays whose lowest layer is one of the host's own directories.
	onHost []*wire.Overlay
}

// planSandbox only computes. It reads no file and changes none.
func planSandbox(
	spec sandbox.Spec, r *rootfs, l layers, disk diskLayout, group cgroup.Group, hostMounts []hostMount,
) plan {
	p := plan{disk: disk}
	if len(l.roots) > 0 {
		p.addOwnRoot(l, spec.Sudo)
	}
	p.Mounts = append(p.Mounts, r.kernelMounts(p.Dir)...)

	files, staged := disk.whole, p.Dir+filesStage+disk.files
	if l.files != "" {
		files, staged = p.overlay(filesDir, l.files), p.Dir+filesStage
		if l.Root != spec.Root {
			p.swapped = l.files
		}
	}
	p.attach(filesStage, files)
	for _, dir := range wire.WritableDirs {
		p.Mounts = append(p.Mounts, bind(staged+dir, dir, 0))
	}
	p.Mounts = append(p.Mounts, wire.Mount{Target: filesStage, Unmount: true},
		tmpfs(wire.SharedMemory, wire.UID, wire.UID, sandbox.SharedMemory(spec.Limits)))

	for controller, dir := range group.Mounts() {
		p.attach(filepath.Join(cgroup.Mountpoint, string(controller)), wire.Detached{Source: dir, Seal: readOnly})
	}
	if disk.watched && (l.files != "" || len(hostMounts) > 0 || len(l.roots) > 0) {
		own := wire.Detached{Source: disk.counted, Seal: readOnly | unix.MOUNT_ATTR_NOEXEC}
		p.OwnFiles = p.addDetached(own)
	}
	for i, hostMount := range hostMounts {
		p.Shares = append(p.Shares, wire.HostMount{
			Target: hostMount.target, Nested: hostMount.nested, File: len(p.detached) + 1 + i,
		})
	}
	if spec.ReadOnly {
		p.SealLast = wire.Workspace // a host mount may need a mount point there first
	}
	return p
}

// addOwnRoot builds a root of overlays, which takes the place of the template's.
func (p *plan) addOwnRoot(l layers, sudo bool) {
	p.Dir = rootStage
	for _, layer := range l.roots {
		mount := p.overlay(layer.upper, layer.lowers...)
		if l.lease == nil && p.disk.device != "" {
			mount.Overlay.Options = plainOverlay
		}
		if !sudo {
			mount.Seal = readOnly
		}
		if layer.onHost {
			p.onHost = append(p.onHost, mount.Overlay)
		}
		// The host may have gained a toolchain where root has since put something of its own.
		p.Mounts = append(p.Mounts,
			wire.Mount{Target: layer.target, File: p.addDetached(mount), Optional: layer.onHost})
	}
	p.Mounts = append(p.Mounts, bind("/dev", "/dev", 0), bind("/sys", "/sys", 0))
	for _, path := range l.readOnly {
		mount := bind(path, path, 0)
		mount.Optional = true
		p.Mounts = append(p.Mounts, mount)
	}
	// A mount point cannot be renamed, which keeps a link out of the way to the home directory.
	homes := filepath.Dir(wire.Home)
	p.Mounts = append(p.Mounts, bind(p.Dir+homes, homes, 0))
	if sudo {
		p.attach(wire.GuestProgram, wire.Detached{Source: l.program, Seal: readOnly})
	}
}

func (p *plan) addDetached(mount wire.Detached) int {
	p.detached = append(p.detached, mount)
	return len(p.detached)
}

func (p *plan) attach(target string, mount wire.Detached) {
	p.Mounts = append(p.Mounts, wire.Mount{Target: target, File: p.addDetached(mount)})
}

// overlay has the disk's directory of that name as its upper layer.
func (p *plan) overlay(name string, lowers ...string) wire.Detached {
	work := strings.ReplaceAll(name, "/", "-") + workSuffix
	return wire.Detached{
		Seal: nosuidNodev, Overlay: &wire.Overlay{
			Lowers: lowers, Upper: filepath.Join(p.disk.dir, name), Work: filepath.Join(p.disk.dir, work),
			Options: p.disk.overlay,
		},
	}
}

// tmpfs is a tmpfs of that many bytes.
func tmpfs(target string, user, group int, size int64) wire.Mount {
	const bytesPerInode = 16 << 10
	return wire.Mount{
		Source: "shm", Target: target, Type: "tmpfs", Flags: unix.MS_NOSUID | unix.MS_NODEV,
		Data: fmt.Sprintf("mode=1777,uid=%d,gid=%d,size=%d,nr_inodes=%d", user, group, size, size/bytesPerInode),
	}
}

// planParent gives a warm parent small directories of its own, in place of a space's.
func planParent(r *rootfs, ids nestedIDs) wire.Root {
	const size = 16 << 20
	mounts := r.kernelMounts("")
	for _, dir := range slices.Concat(wire.WritableDirs, []string{wire.SharedMemory}) {
		mounts = append(mounts, tmpfs(dir, ids.workloadUser, ids.workloadGroup, size))
	}
	return wire.Root{Mounts: mounts}
}

package native

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/oci"
	"github.com/agent-spaces/spaces/internal/sandbox/native/snapshots"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// layers are the read-only trees below a sandbox's files. Its root and its writable directories each have
// their own, and each its own overlay.
type layers struct {
	// Record describes the snapshot, or else what one of this sandbox would start from.
	snapshots.Record
	snapshot bool
	// skeleton holds the generated files and the mount points.
	skeleton string
	// lease is nil on the host image, and so the rest of these are empty.
	lease         *oci.Lease
	system, shell string
	// files lies under the writable directories. It is empty if they start so.
	files string
	// program is the file that a sandbox with sudo shows at wire.GuestProgram.
	program string
}

// openLayers finds what an image is made of, and holds it for the sandbox in dir.
func (b *backend) openLayers(spec sandbox.Spec, dir string, hostMounts []hostMount) (l layers, err error) {
	l.Record = snapshots.Record{Base: spec.Image, Root: spec.Root}
	l.snapshot = sandbox.IsSnapshotID(spec.Image)
	if l.snapshot {
		if l.Record, err = b.images.snapshots.Use(spec.Image, dir); err != nil {
			return l, err
		}
		l.files = filepath.Join(b.images.snapshots.Path(spec.Image), filesDir)
	}
	switch {
	case spec.Sudo && !b.traits.RootUser:
		return l, protocol.Errorf(protocol.CodeNotSupported,
			`"sudo" needs spaces to run as the machine's root, `+
				`with loop devices and e2fsprogs; or use --backend docker`)
	case spec.Sudo && l.Base == sandbox.HostImage:
		return l, protocol.Errorf(protocol.CodeNotSupported,
			`"sudo" needs an OCI image, since %q is the machine's own system and cannot be changed; `+
				`try: spaces image pull debian`, l.Base)
	case l.Root != spec.Root && b.disks == nil:
		return l, unavailable("a snapshot of a root space needs loop disks: %s", b.traits.Disk.Fix)
	case l.Base == sandbox.HostImage:
		l.skeleton, err = b.hostSkeleton(hostMounts, spec.Modules)
		return l, err
	}
	if spec.Sudo {
		if l.program, err = b.guestFile.path(b); err != nil {
			return l, err
		}
	}
	if l.lease, err = b.images.store.Use(l.Base); err != nil {
		return l, err
	}
	l.system = l.lease.Root
	if l.System {
		l.system = b.images.snapshots.System(spec.Image)
	}
	if !l.snapshot &&
		slices.ContainsFunc(wire.WritableDirs, func(dir string) bool { return hasEntries(l.system + dir) }) {
		l.files = l.system
	}
	l.skeleton, err = b.ociSkeleton(&l, hostMounts, spec.Modules)
	return l, err
}

// hostSkeleton adds to the host image's what the host mounts and the modules need.
func (b *backend) hostSkeleton(hostMounts []hostMount, modules bool) (string, error) {
	if !modules && !slices.ContainsFunc(hostMounts, hostMount.needsMountPoint) {
		return b.root.dir, nil
	}
	skeleton := maps.Clone(b.root.image.Skeleton)
	for _, hostMount := range hostMounts {
		if hostMount.needsMountPoint() {
			hostMount.addMountPoint(skeleton)
		}
	}
	if modules {
		skeleton.Link(wire.ModuleLink(false))
	}
	return skeleton.Build(b.dir.Path(cacheDir), b.owner.Scratch, 0)
}

func (l layers) close() error {
	if l.lease == nil {
		return nil
	}
	return l.lease.Close()
}

// openNoSymlinks opens a path that must hold no link.
func openNoSymlinks(path string, flags uint64) (*os.File, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func hasEntries(path string) bool {
	dir, err := openNoSymlinks(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return errors.Is(err, unix.EACCES)
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

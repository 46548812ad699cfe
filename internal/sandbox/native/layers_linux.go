package native

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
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
	// ids are those that the sandbox needs, for its spec and for these files.
	ids identity
	// skeleton holds the generated files and the mount points.
	skeleton string
	// lease is nil on the host image, and shell is then empty.
	lease *oci.Lease
	shell string
	// system holds a snapshot's root, or is empty. image is the OCI image's, unless system replaces that.
	system, image string
	// files lies under the writable directories. It is empty if they start so.
	files string
	// filesCopied says that it is swappedDir, which moves when the sandbox is kept.
	filesCopied bool

	// roots are the overlays of a root that is the sandbox's own, the outermost first. Without any it has its
	// template's, and the rest of these are empty.
	roots []rootLayer
	// readOnly are the paths that it takes from the host image's template.
	readOnly []string
	// program is the file that a sandbox with sudo shows at wire.GuestProgram.
	program string
}

// A rootLayer is one overlay of a sandbox's own root.
type rootLayer struct {
	target string
	// upper is a directory on the sandbox's disk.
	upper  string
	lowers []string
	// onHost is set if the last of lowers is one of the host's own directories.
	onHost bool
}

// openLayers finds what an image is made of, and holds it for the sandbox in dir.
func (b *backend) openLayers(
	ctx context.Context, spec sandbox.Spec, dir string, hostMounts []hostMount,
) (l layers, err error) {
	l.Record, l.ids = snapshots.Record{Base: spec.Image, Root: spec.Root}, b.ids
	l.snapshot = sandbox.IsSnapshotID(spec.Image)
	if l.snapshot {
		if l.Record, err = b.images.snapshots.Use(spec.Image, dir); err != nil {
			return l, err
		}
		l.files = filepath.Join(b.images.snapshots.Path(spec.Image), filesDir)
	}
	l.KeepOwners = l.KeepOwners || spec.KeepOwners
	if l.KeepOwners || l.Sudo && spec.Sudo {
		// There are many users, so no file changes hands, whichever user is the sandbox's own.
		l.Root = spec.Root != l.Swapped
	}
	if l.System {
		l.system = b.images.snapshots.System(spec.Image)
	}
	switch {
	case spec.Sudo && b.sudoErr != nil:
		return l, protocol.Errorf(protocol.CodeNotSupported, `"sudo" cannot be given here: %v`, b.sudoErr)
	case l.System && b.sudoErr != nil && (l.Root || l.Base == sandbox.HostImage || b.ids.sharedUID()):
		return l, unavailable("a snapshot of a space with sudo cannot start here: %v", b.sudoErr)
	case spec.Sudo || l.System:
		l.ids = b.sudoIDs
	}
	if spec.Sudo {
		if l.program, err = b.guestFile.path(b); err != nil {
			return l, err
		}
	}
	if l.Root != spec.Root && l.ids.subordinate {
		files := wire.Tree{Upper: l.files}
		l.files, l.filesCopied, l.Root = filepath.Join(dir, swappedDir), true, spec.Root
		if err := b.copySwapped(ctx, files, l.files, nil); err != nil {
			return l, err
		}
	}
	switch {
	case l.Base != sandbox.HostImage:
		err = b.layerOCI(ctx, &l, spec, hostMounts)
	case spec.Sudo || l.System:
		err = b.layerHost(ctx, &l, hostMounts, spec.Modules)
	default:
		l.skeleton = b.root.dir
		if skeleton := withExtras(b.root.image.Skeleton, hostMounts, spec.Modules); skeleton != nil {
			l.skeleton, err = skeleton.Build(b.dir.Path(cacheDir), b.owner.Scratch, 0)
		}
	}
	return l, err
}

func (b *backend) layerOCI(ctx context.Context, l *layers, spec sandbox.Spec, hostMounts []hostMount) (err error) {
	if l.lease, err = b.images.store.Use(l.Base); err != nil {
		return err
	}
	switch {
	case l.System && !l.OnBase:
	case l.ids.subordinate:
		if l.image, err = b.ownedImage(ctx, l.lease); err != nil {
			return err
		}
	default:
		l.image = l.lease.Root
	}
	if !l.snapshot &&
		slices.ContainsFunc(wire.WritableDirs, func(dir string) bool { return hasEntries(l.image + dir) }) {
		l.files = l.image
	}
	skeleton, err := ociSkeleton(l, hostMounts, spec)
	if err != nil {
		return err
	}
	l.skeleton, err = b.buildSkeleton(ctx, skeleton, l.ids)
	if spec.Sudo {
		l.roots = []rootLayer{{target: "/", upper: systemDir, lowers: nonEmpty(l.skeleton, l.system, l.image)}}
	}
	return err
}

func nonEmpty(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// withExtras returns a skeleton of the host image with what the host mounts and the modules need,
// or nil if they need nothing.
func withExtras(skeleton hostimage.Skeleton, hostMounts []hostMount, modules bool) hostimage.Skeleton {
	if !modules && !slices.ContainsFunc(hostMounts, hostMount.needsMountPoint) {
		return nil
	}
	skeleton = maps.Clone(skeleton)
	for _, hostMount := range hostMounts {
		if hostMount.needsMountPoint() {
			hostMount.addMountPoint(skeleton)
		}
	}
	if modules {
		skeleton.Link(wire.ModuleLink(false))
	}
	return skeleton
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

package native

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// hostAsSandbox shows each of the host's users as the sandbox's user of the same number.
var hostAsSandbox = []syscall.SysProcIDMap{{ContainerID: 0, HostID: hostIDBase, Size: ownGuestUID}}

// A writableHost is the host image for sandboxes that may change it. The zero value has yet to be planned.
type writableHost struct {
	mu   sync.Mutex
	plan *hostimage.Writable
	// dir holds the plan's skeleton.
	dir string
}

// get plans it on first use.
func (h *writableHost) get(ctx context.Context, b *backend) (*hostimage.Writable, string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.plan != nil {
		return h.plan, h.dir, nil
	}
	plan, err := b.planWritableHost()
	if err != nil {
		return nil, "", err
	}
	if h.dir, err = b.buildSkeleton(ctx, plan.Skeleton, b.sudoIDs); err != nil {
		return nil, "", err
	}
	h.plan = plan
	return h.plan, h.dir, nil
}

func (b *backend) planWritableHost() (*hostimage.Writable, error) {
	if b.sudoIDs.subordinate {
		return b.root.image.Writable(hostimage.WritableOptions{
			OpaqueXattr: userXattrPrefix + "opaque", OwnDirs: true,
			// In a user namespace Linux lets no layer show what a mount covers.
			CanOverlay: func(_ string, hasMounts bool) bool { return !hasMounts },
		})
	}
	var usrErr error
	plan, err := b.root.image.Writable(hostimage.WritableOptions{
		OpaqueXattr: hostXattrPrefix + "opaque",
		CanOverlay: func(dir string, _ bool) bool {
			err := inOwnMountNamespace(func() error { return b.stageHostTree(dir) })
			if dir == "/usr" {
				usrErr = err
			}
			return err == nil
		},
	})
	if usrErr != nil {
		return nil, protocol.Errorf(protocol.CodeNotSupported,
			`"sudo" on the image "host" needs Linux 5.19, and /usr on ext4, XFS or Btrfs (%v); `+
				`otherwise use an OCI image, as from: spaces image pull debian`, usrErr)
	}
	return plan, err
}

// layerHost gives l an overlay for the host image's root, and one for each of its trees.
func (b *backend) layerHost(ctx context.Context, l *layers, hostMounts []hostMount, modules bool) error {
	plan, dir, err := b.writableHost.get(ctx, b)
	if err != nil {
		return err
	}
	if skeleton := withExtras(plan.Skeleton, hostMounts, modules); skeleton != nil {
		if dir, err = b.buildSkeleton(ctx, skeleton, l.ids); err != nil {
			return err
		}
	}
	l.skeleton, l.readOnly = dir, plan.ReadOnly
	for _, tree := range slices.Concat([]hostimage.Bind{{Target: "/"}}, plan.Trees) {
		name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(tree.Target)))
		layer := rootLayer{target: tree.Target, upper: filepath.Join(systemDir, name)}
		if l.System { // it may be from before a toolchain was installed
			layer.lowers = existing([]string{filepath.Join(l.system, name)})
		}
		layer.lowers = append(layer.lowers, filepath.Join(dir, tree.Target))
		if tree.Source != "" {
			if _, err := os.Stat(tree.Source); err != nil {
				continue // uninstalled since
			}
			layer.lowers, layer.onHost = append(layer.lowers, tree.Source), true
		}
		l.roots = append(l.roots, layer)
	}
	return nil
}

// hostStage is where stageHostTree leaves its mount: a directory that no layer needs.
func (b *backend) hostStage() string { return b.root.dir + wire.TemplateProc }

// stageHostTree mounts a view of a directory of the host, in which the sandbox's root owns what the host's does,
// yet can read only what any user of the host can. The calling thread must have a mount namespace of its own.
//
// An idmapped mount alone would hand over the files that only root may read. So it lies under a read-only overlay,
// which checks every access a second time with the rights of its mounter: a user who owns no file and has
// no capability over any.
func (b *backend) stageHostTree(dir string) error {
	// With the mounts below it, this would fail for one that cannot be idmapped.
	mapped, err := mounts.BindAlone(dir)
	if err != nil {
		return err
	}
	defer mapped.Close()
	if err := b.idmap(mapped, idMaps{hostAsSandbox, hostAsSandbox}); err != nil {
		return err
	}
	if err := mounts.Attach(mapped, b.hostStage()); err != nil {
		return err
	}
	empty, err := os.Open(b.root.dir + emptyDir) // Linux wants two layers
	if err != nil {
		return err
	}
	defer empty.Close()
	// These calls change this thread alone. With the user it loses its capabilities over files.
	stranger, _ := b.ids.templateRoot()
	user, _ := unix.SetfsuidRetUid(stranger)
	group, _ := unix.SetfsgidRetGid(stranger)
	view, err := mounts.Open(wire.Detached{Seal: readOnly, Overlay: &wire.Overlay{
		Lowers: []string{wire.FDPath(empty), wire.FDPath(mapped)}, Options: plainOverlay,
	}}, 0)
	_ = unix.Setfsgid(group)
	// It reports no failure, but returns the id that the thread had.
	if had, _ := unix.SetfsuidRetUid(user); had != stranger {
		err = errors.New("cannot change this thread's user")
	}
	defer wire.CloseFiles(view)
	if err != nil {
		return err
	}
	return mounts.Attach(view, b.hostStage())
}

//go:build linux

package boot

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/overlay"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// mountRoot builds the sandbox's filesystem under root.Dir.
func mountRoot(root wire.Root, sharedUID bool) error {
	// First, so that nothing propagates to or from the host.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if root.DiskAt != "" {
		if err := unix.MoveMount(wire.DiskFD, "", unix.AT_FDCWD, root.DiskAt, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("attach the disk at %s: %w", root.DiskAt, err)
		}
		if err := unix.Close(wire.DiskFD); err != nil {
			return err
		}
	}
	for _, o := range root.Overlays {
		if err := mountOverlay(o, sharedUID); err != nil {
			return err
		}
	}
	// A source could lie under a mount that is still to come.
	if err := detachShares(root.Shares); err != nil {
		return err
	}
	for _, m := range root.Mounts {
		target := root.Dir + m.Target
		if m.Source != "" {
			if err := mount(m.Source, target, m.Type, m.Flags, m.Data); err != nil {
				return err
			}
		}
		if m.Seal != 0 {
			if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: m.Seal}); err != nil {
				return fmt.Errorf("set attributes %#x on the mount at %s: %w", m.Seal, m.Target, err)
			}
		}
	}
	return nil
}

func mountOverlay(o wire.Overlay, sharedUID bool) error {
	if sharedUID || o.Upper == "" {
		return overlay.Mount(o, nil)
	}
	// An overlay writes as whoever mounted it, which must be an id of the
	// sandbox's. There is no way back from that, so the thread ends afterwards.
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- overlay.Mount(o, func() error { return errors.Join(unix.Setfsgid(wire.UID), unix.Setfsuid(wire.UID)) })
	}()
	return <-result
}

// viewOwnFiles returns a descriptor by which the disk watch sees what the space
// wrote, or -1. The workload could enter it, and finds only its files, read-only.
func viewOwnFiles(dir string) (int, error) {
	if dir == "" {
		return -1, nil
	}
	tree, err := detach(dir, 0)
	if err == nil {
		err = seal(tree, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	}
	return tree, err
}

func mount(source, target, fstype string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, fstype, flags, data); err != nil {
		return fmt.Errorf("mount %q on %s with flags %#x: %w", source, target, flags, err)
	}
	return nil
}

// enterRoot makes dir the root, and drops the host's filesystem.
func enterRoot(dir string) error {
	if err := os.Chdir(dir); err != nil {
		return err
	}
	// The old root lands on top of the new one, and so needs no directory.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root to %s: %w", dir, err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	return os.Chdir("/")
}

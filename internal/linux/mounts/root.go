//go:build linux

package mounts

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// BuildRoot makes root's mounts in order, and then pivots to root.Dir if that is set. The steps refer to files
// by index.
func BuildRoot(root wire.Root, files []*os.File) error {
	for _, step := range root.Mounts {
		target := root.Dir + step.Target
		if err := mountStep(step, target, files); err != nil {
			return err
		}
		if step.Seal != 0 {
			err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: step.Seal})
			if err != nil {
				return fmt.Errorf("set attributes %#x on the mount at %s: %w", step.Seal, step.Target, err)
			}
		}
	}
	if root.Dir == "" {
		return nil
	}
	return enterRoot(root.Dir)
}

func mountStep(step wire.Mount, target string, files []*os.File) error {
	switch {
	case step.Optional && !canMountOn(step, target):
		if step.File != 0 {
			return files[step.File].Close()
		}
	case step.File != 0:
		return errors.Join(Attach(files[step.File], target), files[step.File].Close())
	case step.Overlay != nil:
		overlay, err := Open(wire.Detached{Overlay: step.Overlay}, 0)
		if err != nil {
			return err
		}
		return errors.Join(Attach(overlay, target), overlay.Close())
	case step.Unmount:
		if err := unix.Unmount(target, unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", target, err)
		}
	case step.Source != "":
		return Mount(step.Source, target, step.Type, step.Flags, step.Data)
	}
	return nil
}

// canMountOn reports whether a step's target is of its source's kind, and has no link on the way. A detached mount
// is taken for a directory. Any other failure is left for the step to report.
func canMountOn(step wire.Mount, target string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, target, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return !slices.Contains([]error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EACCES}, err)
	}
	_ = unix.Close(fd)
	isDir := func(path string) bool { return unix.Stat(path+"/", new(unix.Stat_t)) == nil }
	return isDir(target) == (step.File != 0 || isDir(step.Source))
}

// Mount is mount(2), with an error that names the source, the target and the flags.
func Mount(source, target, fstype string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, fstype, flags, data); err != nil {
		return fmt.Errorf("mount %q on %s with flags %#x: %w", source, target, flags, err)
	}
	return nil
}

// enterRoot makes dir the root, and drops the old one.
func enterRoot(dir string) error {
	if err := os.Chdir(dir); err != nil {
		return err
	}
	// The old root lands on top of the new one, and so needs no directory.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root to %s: %w", dir, err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	return os.Chdir("/")
}

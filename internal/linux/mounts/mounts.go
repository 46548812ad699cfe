//go:build linux

// Package mounts makes mounts and builds root filesystems from them.
//
// A detached mount (open_tree(2), fsmount(2)) is a descriptor that is in no mount table. Whichever process has
// the right opens it, and passes it to a guest, which attaches it in its own mount namespace.
package mounts

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// OpenAll returns the job's mounts, or none.
func OpenAll(job wire.MountJob) (opened []*os.File, err error) {
	for _, described := range job.Mounts {
		mount, err := Open(described, job.User)
		if err != nil {
			wire.CloseFiles(opened...)
			return nil, err
		}
		opened = append(opened, mount)
	}
	return opened, nil
}

// Open returns one mount. user, unless zero, is the id that a writable overlay acts as.
func Open(described wire.Detached, user int) (mount *os.File, err error) {
	switch {
	case described.Overlay != nil:
		mount, err = openOverlay(*described.Overlay, user)
	case described.Device != "":
		mount, err = openFilesystem("ext4", "source="+described.Device)
	default:
		mount, err = Bind(described.Source, described.NoLinks)
	}
	if err != nil {
		return nil, err
	}
	if err := Seal(mount, unix.MountAttr{Attr_set: described.Seal}); err != nil {
		return nil, errors.Join(err, mount.Close())
	}
	return mount, nil
}

// Bind returns a copy of the mounts at a path and below it.
func Bind(path string, noLinks bool) (*os.File, error) {
	dir, name := unix.AT_FDCWD, path
	if noLinks {
		fd, err := unix.Openat2(dir, path, &unix.OpenHow{
			Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
		})
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", path, err)
		}
		defer unix.Close(fd)
		dir, name = fd, ""
	}
	fd, err := unix.OpenTree(dir, name,
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return nil, fmt.Errorf("bind %s: %w", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// BindAlone returns a copy of the mount at a path, without those below it.
func BindAlone(path string) (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("bind %s: %w", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Seal sets attributes on a detached mount and all below it, and stops propagation to and from it.
func Seal(mount *os.File, attributes unix.MountAttr) error {
	attributes.Propagation = unix.MS_PRIVATE
	if attributes.Attr_set&unix.MOUNT_ATTR_NOATIME != 0 {
		attributes.Attr_clr = unix.MOUNT_ATTR__ATIME
	}
	if err := unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes); err != nil {
		return fmt.Errorf("set attributes %#x on a mount of %s: %w", attributes.Attr_set, mount.Name(), err)
	}
	return nil
}

// Attach puts a detached mount at a path.
func Attach(mount *os.File, at string) error {
	if err := unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("attach a mount at %s: %w", at, err)
	}
	return nil
}

func openOverlay(o wire.Overlay, user int) (mount *os.File, err error) {
	var opened []*os.File
	defer func() { wire.CloseFiles(opened...) }()
	// Naming descriptors also spares the options any character that needs escaping.
	name := func(dir string) string {
		file, openErr := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		opened, err = append(opened, file), errors.Join(err, openErr)
		return wire.FDPath(file)
	}
	var lowers []string
	for _, dir := range o.Lowers {
		lowers = append(lowers, name(dir))
	}
	options := "source=overlay," + o.Options + ",lowerdir=" + strings.Join(lowers, ":")
	if o.Upper != "" {
		options += ",upperdir=" + name(o.Upper) + ",workdir=" + name(o.Work)
	}
	switch {
	case err != nil:
	case user == 0 || o.Upper == "":
		mount, err = openFilesystem("overlay", options)
	default:
		// An overlay writes as whoever mounted it, which must be an id of the sandbox's.
		err = OnOwnThread(func() (err error) {
			err = errors.Join(unix.Setfsgid(user), unix.Setfsuid(user))
			if err == nil {
				mount, err = openFilesystem("overlay", options)
			}
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("mount an overlay of %s: %w", strings.Join(o.Lowers, " and "), err)
	}
	return mount, nil
}

func openFilesystem(kind, options string) (*os.File, error) {
	filesystem, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", kind, err)
	}
	defer unix.Close(filesystem)
	for option := range strings.SplitSeq(options, ",") {
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(filesystem, key, value)
		} else {
			err = unix.FsconfigSetFlag(filesystem, key)
		}
		if err != nil {
			return nil, fmt.Errorf("set the %s option %s: %w", kind, option, err)
		}
	}
	fd := -1
	err = unix.FsconfigCreate(filesystem)
	if err == nil {
		fd, err = unix.Fsmount(filesystem, unix.FSMOUNT_CLOEXEC, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("mount %s with %s: %w", kind, options, err)
	}
	return os.NewFile(uintptr(fd), kind), nil
}

// OnOwnThread runs job on a thread that ends with it, so job may change the thread for good.
func OnOwnThread(job func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. While it is held here, the job gets another.
			defer runtime.UnlockOSThread()
			result <- OnOwnThread(job)
			return
		}
		result <- job()
	}()
	return <-result
}

//go:build linux

// Package loopdisk gives a sandbox a filesystem exactly as large as its disk
// limit: a sparse ext4 image on a loop device. It needs root.
//
// A disk is never attached to the host's mount table. It lasts while a
// descriptor or a sandbox holds it, so the death of the server leaves no mount
// and no loop device behind, and a new mount namespace has nothing to copy.
package loopdisk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	blockSize   = 4096
	loopControl = "/dev/loop-control"
)

// A Maker makes and mounts disks.
type Maker struct {
	templates templates
	// attaching keeps this process from racing itself for a free device.
	attaching sync.Mutex
}

// A Seed is what every new disk holds.
type Seed struct {
	// Fill writes it into an empty directory, which is made in Scratch. Owners and modes count.
	Fill    func(dir string) error
	Scratch string
	// Cache is a file that keeps the last new filesystem for other processes. Its name must tell seeds apart.
	Cache string
}

// NewMaker says why disks cannot be made, if they cannot.
func NewMaker(seed Seed) (*Maker, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("loop devices need root")
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("no loop devices: %w", err)
	}
	_ = control.Close()
	filesystem, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("cannot mount ext4: %w", err)
	}
	_ = unix.Close(filesystem)
	if _, err := findTool("mkfs.ext4"); err != nil {
		return nil, err
	}
	return &Maker{templates: templates{seed: seed}}, nil
}

// Create makes a new disk at path, and returns its mount. Until EnableBarriers, the
// disk skips the flushes that protect it from a power failure.
func (m *Maker) Create(ctx context.Context, path string, megabytes int) (*os.File, error) {
	extents, err := m.templates.get(ctx, imageSize(megabytes))
	if err != nil {
		return nil, err
	}
	image, err := openLocked(ctx, path, os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if err := image.Truncate(imageSize(megabytes)); err != nil {
		return nil, err
	}
	// Attached while still empty, because attaching syncs the image.
	device, err := m.attach(image)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	for _, extent := range extents {
		if _, err := device.WriteAt(extent.data, extent.offset); err != nil {
			return nil, err
		}
	}
	return mount(device.Name(), "nobarrier")
}

// Open mounts the disk at path, resized if need be, once nothing else has it mounted.
func (m *Maker) Open(ctx context.Context, path string, megabytes int) (*os.File, error) {
	image, err := openLocked(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	_ = os.Remove(path + resizeSuffix) // what a crash left, if anything
	if info, err := image.Stat(); err != nil {
		return nil, err
	} else if info.Size() != imageSize(megabytes) {
		if image, err = resize(ctx, image, megabytes); err != nil {
			return nil, err
		}
		defer image.Close()
	}
	device, err := m.attach(image)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	return mount(device.Name(), "barrier")
}

// EnableBarriers makes a created disk as safe from a power failure as an opened one.
func EnableBarriers(mount *os.File) error {
	filesystem, err := unix.Fspick(int(mount.Fd()), "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err == nil {
		defer unix.Close(filesystem)
		err = unix.FsconfigSetFlag(filesystem, "barrier")
		if err == nil {
			err = unix.FsconfigReconfigure(filesystem)
		}
	}
	if err != nil {
		return fmt.Errorf("turn on write barriers: %w", err)
	}
	return nil
}

// unmountTimeout bounds the wait for an earlier sandbox to write back its files.
const unmountTimeout = 2 * time.Minute

// openLocked locks the image. A loop device keeps the open file, and so the
// lock, until its filesystem is unmounted: mounting twice would corrupt it.
func openLocked(ctx context.Context, path string, flags int) (*os.File, error) {
	image, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(unmountTimeout); ; time.Sleep(2 * time.Millisecond) {
		err := unix.Flock(int(image.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return image, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil || time.Now().After(deadline) {
			return nil, errors.Join(fmt.Errorf("the disk %s is still in use: %w", path, err), ctx.Err(), image.Close())
		}
	}
}

// attach returns a loop device that detaches itself when its last user goes.
func (m *Maker) attach(image *os.File) (*os.File, error) {
	m.attaching.Lock()
	defer m.attaching.Unlock()
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{
		Fd: uint32(image.Fd()), Size: blockSize, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR},
	}
	for attempt := 0; ; attempt++ {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		device, err := os.OpenFile("/dev/loop"+strconv.Itoa(number), os.O_RDWR, 0)
		if err == nil {
			err = unix.IoctlLoopConfigure(int(device.Fd()), &config)
			if err == nil {
				return device, nil
			}
			_ = device.Close()
		}
		// Another process may take the device first, or be just letting it go.
		if contested := errors.Is(err, unix.EBUSY) || errors.Is(err, unix.ENXIO); !contested || attempt == 1000 {
			return nil, fmt.Errorf("attach loop device %d: %w", number, err)
		}
		time.Sleep(time.Millisecond)
	}
}

func mount(device, barrier string) (*os.File, error) {
	filesystem, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open ext4: %w", err)
	}
	defer unix.Close(filesystem)
	err = unix.FsconfigSetString(filesystem, "source", device)
	// discard gives deleted files' blocks back to the host; the other two keep
	// a kernel thread from reading and filling the sparse image.
	for _, flag := range []string{barrier, "discard", "noinit_itable", "no_prefetch_block_bitmaps"} {
		err = errors.Join(err, unix.FsconfigSetFlag(filesystem, flag))
	}
	if err == nil {
		err = unix.FsconfigCreate(filesystem)
	}
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", device, err)
	}
	fd, err := unix.Fsmount(filesystem, unix.FSMOUNT_CLOEXEC,
		unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOATIME)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", device, err)
	}
	return os.NewFile(uintptr(fd), device), nil
}

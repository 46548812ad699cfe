package native

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A mounter makes detached mounts in a user namespace, so it needs no
// privilege. Its process starts on first use, with a copy of the host's mount table.
type mounter struct {
	mu     sync.Mutex
	helper *helper
}

func (m *mounter) open(b *backend, described []wire.Detached) ([]*os.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	job := wire.MountJob{Mounts: described}
	if !b.ids.sharedUID() {
		job.User = wire.UID
	}
	for fresh := false; ; m.stopLocked() {
		if m.helper == nil {
			started, err := b.startMounter(b.ids.idMaps)
			if err != nil {
				return nil, err
			}
			m.helper, fresh = &started, true
		}
		var opened []*os.File
		err := m.helper.Send(job)
		if err == nil {
			opened, err = await(context.Background(), m.helper.Channel)
		}
		// An older one may have been killed, or its table may be out of date.
		if err == nil || fresh {
			return opened, err
		}
	}
}

func (m *mounter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopLocked()
}

func (m *mounter) stopLocked() {
	if m.helper != nil {
		m.helper.stop()
		m.helper = nil
	}
}

// openMounts returns a plan's detached mounts. A loop disk's are made here,
// since only the machine's root may mount ext4, or turn on an overlay's redirect_dir.
func (b *backend) openMounts(p plan) (opened []*os.File, err error) {
	if p.disk.device == "" {
		return b.mounter.open(b, p.detached)
	}
	job := wire.MountJob{Mounts: p.detached}
	if !slices.ContainsFunc(p.detached, func(d wire.Detached) bool { return d.Overlay != nil }) {
		return mounts.OpenAll(job)
	}

	layers := map[string]*os.File{}
	defer func() { wire.CloseFiles(layers[p.disk.dir], layers[p.swapped]) }()
	if layers[p.disk.dir], err = mounts.Open(p.disk.whole, 0); err != nil {
		return nil, err
	}
	if p.swapped != "" {
		if layers[p.swapped], err = b.idmapped(p.swapped, idMaps{swapRootAndAgent, swapRootAndAgent}); err != nil {
			return nil, unavailable(
				"cannot hand a snapshot's files to another user (%v); "+
					"that needs Linux 5.19, and a data directory on ext4, XFS or Btrfs", err)
		}
	}
	// An overlay's layers must be attached, and the host's mount table must never hold them.
	err = mounts.OnOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return fmt.Errorf("make the mounts private: %w", err)
		}
		for at, layer := range layers {
			if err := mounts.Attach(layer, at); err != nil {
				return err
			}
		}
		opened, err = mounts.OpenAll(job)
		return err
	})
	return opened, err
}

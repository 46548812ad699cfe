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

// run takes the same ids each time.
func (m *mounter) run(b *backend, ids identity, job wire.MountJob) ([]*os.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !ids.sharedUID() {
		job.User = wire.UID
	}
	for fresh := false; ; m.stopLocked() {
		if m.helper == nil {
			started, err := b.startMounter(ids.idMaps)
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
func (b *backend) openMounts(p plan, ids identity) (opened []*os.File, err error) {
	job := wire.MountJob{Mounts: p.detached}
	switch {
	case ids.subordinate:
		return b.sudoMounter.run(b, ids, job)
	case p.disk.device == "":
		return b.mounter.run(b, ids, job)
	case !slices.ContainsFunc(p.detached, func(d wire.Detached) bool { return d.Overlay != nil }):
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
	err = inOwnMountNamespace(func() (err error) {
		for at, layer := range layers {
			if err := mounts.Attach(layer, at); err != nil {
				return err
			}
		}
		for _, described := range p.detached {
			mount, err := b.openStaged(described, slices.Contains(p.onHost, described.Overlay))
			if err != nil {
				wire.CloseFiles(opened...)
				return err
			}
			opened = append(opened, mount)
		}
		return nil
	})
	return opened, err
}

// openStaged opens a mount. If it is an overlay on a directory of the host, it gets a view of that instead.
func (b *backend) openStaged(described wire.Detached, onHost bool) (*os.File, error) {
	if onHost {
		overlay := *described.Overlay
		last := len(overlay.Lowers) - 1
		if err := b.stageHostTree(overlay.Lowers[last]); err != nil {
			return nil, err
		}
		overlay.Lowers = append(overlay.Lowers[:last:last], b.hostStage())
		described.Overlay = &overlay
	}
	return mounts.Open(described, 0)
}

// inOwnMountNamespace runs job on a thread whose mounts end with it.
// An overlay's layers must be attached, and the host's mount table must never hold them.
func inOwnMountNamespace(job func() error) error {
	return mounts.OnOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return fmt.Errorf("make the mounts private: %w", err)
		}
		return job()
	})
}

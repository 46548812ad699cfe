package native

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/guest/overlay"
	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

const (
	// The host mounts the overlays of a loop disk, since only the machine's root
	// may have one record the renaming of a lower directory.
	hostOverlay, hostMarks = "redirect_dir=on,index=off,metacopy=off,xino=auto", "trusted.overlay."
	// The guest mounts the others.
	guestOverlay, guestMarks = "userxattr,index=off", "user.overlay."
)

// A plan is how one sandbox's filesystem comes about.
type plan struct {
	wire.Root
	// staged are the overlays that the host mounts.
	staged []wire.Overlay
	// swapped, if set, is a lower layer to show at swappedAt with root and agent exchanged.
	swapped, swappedAt string
}

// stageDir returns a directory to mount on. All sandboxes use the same, each in its own namespace.
func (b *backend) stageDir(name string) (string, error) {
	dir := filepath.Join(b.owner.Scratch, ".stage", name)
	return dir, os.MkdirAll(dir, 0o700)
}

func (b *backend) plan(s *instance, spec sandbox.Spec, shares []share) (p plan, err error) {
	if err := b.planRoot(&p, s, spec, shares); err != nil {
		return p, err
	}
	files := filepath.Join(s.storage.dir, filesDir)
	if s.storage.mount == nil && (s.layers.files != "" || len(shares) > 0) {
		p.OwnFiles = files
	}
	if err := s.storage.adopt(s.layers, b.ids, spec.Root); err != nil {
		return p, err
	}
	if s.layers.files != "" {
		if files, err = b.planFiles(&p, s, spec); err != nil {
			return p, err
		}
	}
	if len(shares) > 0 && spec.ReadOnly {
		p.SealLast, spec.ReadOnly = wire.Workspace, false // it may need mount points first
	}
	p.Mounts = slices.Concat(p.Mounts, ownMounts(files, s.group, spec))
	for _, share := range shares {
		p.Shares = append(p.Shares, share.Share)
	}
	if s.storage.mount != nil && len(p.staged) == 0 {
		p.DiskAt = s.storage.dir
	}
	return p, nil
}

func (b *backend) planRoot(p *plan, s *instance, spec sandbox.Spec, shares []share) (err error) {
	if s.layers.lease == nil {
		p.Dir, p.Mounts = b.root.dir, b.root.common
		if !spec.Modules && !slices.ContainsFunc(shares, share.needsPoint) {
			return nil
		}
		skeleton := maps.Clone(b.root.image.Skeleton)
		for _, share := range shares {
			if share.needsPoint() {
				share.addPoint(skeleton)
			}
		}
		if spec.Modules {
			skeleton.Link(wire.ModuleLink(false))
		}
		p.Dir, err = skeleton.Build(b.dir.Path(cacheDir), b.owner.Scratch, 0)
		p.Mounts = b.root.hostMounts(p.Dir)
		return err
	}
	if s.layers.skeleton, err = b.buildSkeleton(&s.layers, shares, spec.Modules); err != nil {
		return err
	}
	if p.Dir, err = b.stageDir(systemDir); err != nil {
		return err
	}
	p.Mounts = b.root.imageMounts(p.Dir, spec.Root)
	lowers := []string{s.layers.skeleton, s.layers.system}
	if spec.Root {
		return b.addOverlay(p, s.storage, systemDir, lowers)
	}
	p.Overlays = append(p.Overlays, wire.Overlay{At: p.Dir, Lowers: lowers, Options: guestOverlay})
	return nil
}

// planFiles returns where the writable directories will be.
func (b *backend) planFiles(p *plan, s *instance, spec sandbox.Spec) (at string, err error) {
	lower := s.layers.files
	if s.layers.Root != spec.Root {
		if s.storage.mount == nil {
			return "", unavailable("a snapshot of a root space needs loop disks: %s", b.traits.Disk.Fix)
		}
		if p.swappedAt, err = b.stageDir("swapped"); err != nil {
			return "", err
		}
		p.swapped, lower = lower, p.swappedAt
	}
	if err := b.addOverlay(p, s.storage, filesDir, []string{lower}); err != nil {
		return "", err
	}
	return b.stageDir(filesDir)
}

// addOverlay plans an overlay whose upper layer is the storage's directory of that name.
func (b *backend) addOverlay(p *plan, s *storage, name string, lowers []string) (err error) {
	o := wire.Overlay{Lowers: lowers, Upper: filepath.Join(s.dir, name), Work: filepath.Join(s.dir, name+".work")}
	if o.At, err = b.stageDir(name); err != nil {
		return err
	}
	work := filepath.Join(s.contents(), name+".work")
	if s.mount != nil {
		o.Options = hostOverlay
		p.staged = append(p.staged, o)
		return os.MkdirAll(work, 0o700)
	}
	// Unmounting would otherwise sync the whole data disk. The kernel then
	// refuses the old work directory, which holds nothing of the space's.
	o.Options = guestOverlay + ",volatile"
	p.Overlays = append(p.Overlays, o)
	return errors.Join(datadir.RemoveTree(work), os.Mkdir(work, 0o700), os.Chown(work, b.ids.hostUID, b.ids.hostGID))
}

// stage runs start where the plan's staged overlays are mounted: on a thread
// with a mount namespace of its own, which a process started there copies. So
// the host's mount table never holds them.
func (b *backend) stage(p plan, s *storage, start func() error) error {
	if len(p.staged) == 0 {
		return start()
	}
	var swapped *os.File
	if p.swapped != "" {
		var err error
		if swapped, err = b.idmapped(p.swapped, swapRootAndAgent, swapRootAndAgent); err != nil {
			return unavailable("cannot hand a snapshot's files to another user (%v); that needs Linux 5.19, and a data directory on ext4, XFS or Btrfs", err)
		}
		defer swapped.Close()
	}
	return onDoomedThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return fmt.Errorf("make the mounts private: %w", err)
		}
		for at, tree := range map[string]*os.File{s.dir: s.mount, p.swappedAt: swapped} {
			if tree == nil {
				continue
			}
			if err := unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, at, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
				return &fs.PathError{Op: "attach a mount at", Path: at, Err: err}
			}
		}
		for _, o := range p.staged {
			if err := overlay.Mount(o, nil); err != nil {
				return err
			}
		}
		return start()
	})
}

// onDoomedThread runs job on a thread that ends with it.
func onDoomedThread(job func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. While it is held here, the job gets another.
			defer runtime.UnlockOSThread()
			result <- onDoomedThread(job)
			return
		}
		result <- job()
	}()
	return <-result
}

package native

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A sandbox's directory is in its owner's scratch directory until it is kept,
// and then in keptDir. It holds filesDir, either directly or inside diskImage or diskDir.
const (
	keptDir   = "spaces"
	diskImage = "disk.ext4"
	// diskDir is for a sandbox with subordinate ids. It holds all that counts towards the disk limit.
	diskDir = "disk"
	// swappedDir has that sandbox's copy of the files of a snapshot that another user took.
	swappedDir = "swapped"
	// filesDir has what the space wrote, at the paths that the space sees.
	filesDir = "files"
	// systemDir has what a sandbox with sudo changed outside those.
	systemDir = "system"
	// workSuffix makes the name of an overlay's work directory from its upper one's.
	workSuffix = ".work"
)

const (
	// Only the machine's root may have an overlay record the renaming of a lower directory.
	hostOverlay, hostXattrPrefix = "redirect_dir=on,index=off,metacopy=off,xino=auto", "trusted.overlay."
	userOverlay, userXattrPrefix = "userxattr,index=off", "user.overlay."
	// plainOverlay is for the host image. A directory that was renamed would take what it hides to another path.
	plainOverlay = "redirect_dir=nofollow,index=off,metacopy=off,xino=auto"
)

// storage is where one sandbox's files are.
type storage struct {
	dir, keptAt string
	// mount is the loop disk, or nil where the files lie in dir, or in its subdirectory inner.
	mount *os.File
	inner string
}

// A diskLayout is all that sets the two kinds of storage apart, for a plan.
type diskLayout struct {
	// dir holds the upper directories of overlays, once any device is attached there.
	dir, device string
	// whole is a mount that has filesDir at the path files.
	whole wire.Detached
	files string
	// overlay holds the options of an overlay on it.
	overlay string
	// watched says that the guest must enforce the limit, on the directory counted.
	watched bool
	counted string
}

func (s *storage) layout(temporary bool) diskLayout {
	if s.mount != nil {
		whole := wire.Detached{Device: s.mount.Name(), Seal: nosuidNodev | unix.MOUNT_ATTR_NOATIME}
		return diskLayout{dir: s.dir, device: whole.Device, whole: whole, files: "/" + filesDir, overlay: hostOverlay}
	}
	whole := wire.Detached{Source: filepath.Join(s.contents(), filesDir), Seal: nosuidNodev}
	layout := diskLayout{dir: s.contents(), whole: whole, overlay: userOverlay, watched: true, counted: whole.Source}
	if s.inner != "" {
		layout.counted = s.contents()
	}
	if temporary {
		// That makes fsync do nothing, and spares the unmount a sync of the whole data disk.
		layout.overlay += ",volatile"
	}
	return layout
}

// contents returns a path by which this process reaches filesDir and its neighbours.
func (s *storage) contents() string {
	if s.mount == nil {
		return filepath.Join(s.dir, s.inner)
	}
	return wire.FDPath(s.mount)
}

// prepare makes or repairs the directories that a plan mounts. It returns those that the sandbox's root is to own.
func (s *storage) prepare(p plan, l layers, root bool) (forRoot []string, err error) {
	if s.kept() {
		// The guest walks through these, which a strict umask may have closed.
		files := filepath.Join(s.contents(), filesDir)
		if err := errors.Join(os.Chmod(files, 0o755), os.Chmod(files+filepath.Dir(wire.Home), 0o755)); err != nil {
			return nil, err
		}
	}
	for _, mount := range p.detached {
		if mount.Overlay == nil {
			continue
		}
		// The kernel refuses the old work directory of a volatile overlay. It holds nothing of the space's.
		work := filepath.Join(s.contents(), filepath.Base(mount.Overlay.Work))
		err := errors.Join(datadir.RemoveTree(work), os.Mkdir(work, 0o700),
			os.Chown(work, l.ids.hostUID, l.ids.hostGID))
		if err != nil {
			return nil, err
		}
	}
	// An overlay shows the owner and mode of its upper directories.
	for _, layer := range l.roots {
		upper := filepath.Join(s.contents(), layer.upper)
		if _, err := os.Lstat(upper); err == nil {
			continue
		}
		if err := errors.Join(os.MkdirAll(upper, 0o755), os.Chmod(upper, 0o755)); err != nil {
			return nil, err
		}
		forRoot = append(forRoot, upper)
	}
	if s.kept() {
		return forRoot, nil
	}
	for _, dir := range wire.WritableDirs {
		own := filepath.Join(s.contents(), filesDir, dir)
		if root {
			forRoot = append(forRoot, own)
		}
		if !l.snapshot {
			continue
		}
		saved, savedErr := os.Lstat(l.files + dir)
		if info, ownErr := os.Lstat(own); savedErr == nil && ownErr == nil && saved.Mode() != info.Mode() {
			err = errors.Join(err, os.Chmod(own, saved.Mode()))
		}
	}
	return forRoot, err
}

func (s *storage) kept() bool { return s.dir == s.keptAt }

// findStorage returns the files kept under id, or else a pooled disk or a new directory.
func (b *backend) findStorage(id string, kind diskKind) (_ *storage, err error) {
	s := &storage{dir: b.dir.Path(keptDir, id), keptAt: b.dir.Path(keptDir, id)}
	if _, err := os.Stat(s.keptAt); err == nil {
		return s, nil
	}
	if b.diskGuard.full() {
		return nil, errDiskFull
	}
	if found, ok := b.diskPool.take(kind); ok {
		s.dir, s.mount = found.dir, found.mount
		return s, nil
	}
	s.dir, err = os.MkdirTemp(b.owner.Scratch, "sandbox-")
	return s, err
}

// openStorage mounts or makes what findStorage found, which may take a while.
func (b *backend) openStorage(ctx context.Context, s *storage, megabytes int) (err error) {
	switch {
	case s.kept():
		return b.reopen(ctx, s, megabytes)
	case b.disks == nil:
		return errors.Join(os.MkdirAll(s.contents(), 0o700), makeWritableDirs(s.contents(), b.ids))
	case s.mount == nil:
		s.mount, err = b.disks.Create(ctx, filepath.Join(s.dir, diskImage), megabytes)
	}
	return err
}

func (b *backend) reopen(ctx context.Context, s *storage, megabytes int) (err error) {
	image := filepath.Join(s.dir, diskImage)
	if _, err := os.Stat(image); err != nil {
		return nil
	}
	if b.disks == nil {
		return unavailable("this space's files are on a loop disk, which cannot be mounted now: %s", b.traits.Disk.Fix)
	}
	if !b.diskGuard.ensureFree(journalBytes) ||
		b.diskGuard.dir.Free() < loopdisk.RoomToResize(image, megabytes, wire.DiskReserve) {
		return errDiskFull
	}
	s.mount, err = b.disks.Open(ctx, image, megabytes)
	return err
}

// ownDirs are those of new storage, each after its parent.
var ownDirs = func() (dirs []string) {
	for _, dir := range append([]string{"", filepath.Dir(wire.Home)}, wire.WritableDirs...) {
		dirs = append(dirs, "/"+filesDir+dir)
	}
	return dirs
}()

// makeWritableDirs makes ownDirs, or makes those that are there as new. It sets modes whatever the user's umask.
func makeWritableDirs(top string, ids identity) error {
	parent, err := os.OpenFile(top, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer parent.Close()
	for _, dir := range ownDirs {
		at, name, mode := int(parent.Fd()), dir[1:], uint32(0o755)
		inSpace := strings.TrimPrefix(name, filesDir)
		if inSpace == wire.Tmp {
			mode = unix.S_ISVTX | 0o777
		}
		err = unix.Mkdirat(at, name, mode)
		if errors.Is(err, unix.EEXIST) {
			err = unix.UtimesNanoAt(at, name, nil, 0)
		}
		uid, gid := os.Geteuid(), os.Getegid()
		if slices.Contains(wire.WritableDirs, inSpace) {
			uid, gid = ids.hostUID, ids.hostGID
		}
		if err == nil {
			err = unix.Fchownat(at, name, uid, gid, 0)
		}
		if err == nil {
			err = unix.Fchmodat(at, name, mode, 0)
		}
		if err != nil {
			return &os.PathError{Op: "make", Path: top + dir, Err: err}
		}
	}
	return nil
}

// keep makes the files outlast this process, and a power failure.
func (s *storage) keep(data datadir.Dir) error {
	if s.kept() {
		return nil
	}
	written := []string{s.dir}
	if s.mount != nil {
		if err := loopdisk.EnableBarriers(s.mount); err != nil {
			return err
		}
		written = append(written, filepath.Join(s.dir, diskImage))
	} else {
		written = append(written, s.contents())
		for _, dir := range ownDirs {
			written = append(written, s.contents()+dir)
		}
	}
	// A workload may have closed a directory of its own.
	if err := datadir.Sync(written...); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := errors.Join(data.MakeDir(keptDir), os.Rename(s.dir, s.keptAt)); err != nil {
		return err
	}
	s.dir = s.keptAt
	return datadir.Sync(data.Path(keptDir))
}

// release lets go of the disk, and deletes files that were not kept.
func (s *storage) release() (err error) {
	if !s.kept() {
		err = datadir.RemoveTree(s.dir)
	}
	if s.mount != nil {
		err = errors.Join(err, s.mount.Close())
	}
	return err
}

//go:build linux

// Package flatten writes snapshots: `spaces-guest flatten`. It runs outside the sandbox, but in a process of
// its own, because an ordinary user can read a file of mode 000 only from a user namespace.
//
// A snapshot is one tree: copies of what the workload wrote, and hard links to what earlier snapshots added to the
// image. That costs a link for each such file, but the snapshot starts as one lower layer however many came
// before it, and needs none of them. A later snapshot also links to the last one, its baseline, for each file
// whose path, inode and ctime are in the baseline's manifest. No workload can set a ctime, so nothing need watch
// a running space.
//
// The workload may be running, so every step names one entry of an open directory and follows no link.
package flatten

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// maxDepth bounds the open descriptors.
const maxDepth = 512

var (
	errOverLimit = errors.New("the space's files take more than its disk limit")
	errTooDeep   = fmt.Errorf("the space's directories are nested more than %d deep", maxDepth)
)

// Main carries out a wire.Flatten, and returns the exit code.
// It gives up when its standard input closes, as that does when the host dies.
func Main(request string) int {
	// The host first maps this process's ids.
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var job wire.Flatten
	err := json.Unmarshal([]byte(request), &job)
	if err == nil {
		err = run(job, os.Stdout)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	switch {
	case errors.Is(err, errOverLimit), errors.Is(err, errTooDeep):
		return wire.ExitOverLimit
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return wire.ExitDiskFull
	}
	return 1
}

func run(job wire.Flatten, out io.WriteCloser) error {
	scratch, err := os.Open(job.Scratch)
	if err != nil {
		return err
	}
	defer scratch.Close()
	dest, err := os.Open(job.Dest)
	if err != nil {
		return err
	}
	defer dest.Close()
	top := target{dir: fd(dest), path: job.Dest}
	top.baseline, err = os.Open(job.Baseline)
	if err == nil {
		defer top.baseline.Close()
	}
	c := &copier{remaining: job.Limit, scratch: fd(scratch), keepOwners: job.KeepOwners}
	for _, tree := range job.Trees {
		c.manifest = newManifest(job.Epoch)
		if top.baseline != nil {
			c.manifest.load(path.Join(job.Baseline, tree.Name+wire.ManifestSuffix))
		}
		err := (&walk{Tree: tree, copier: c, xattrPrefix: job.Marks, walkers: make(chan struct{}, maxWalkers)}).run(top)
		if err == nil && tree.Owners != "" {
			c.unsynced.all = true
			err = setOwners(path.Join(job.Dest, tree.Name), tree.Owners)
		}
		if err != nil {
			return err
		}
	}
	if _, err := fmt.Fprint(out, job.Limit-c.remaining+c.shared); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	return c.unsynced.sync(fd(dest))
}

// A stack is the directories that show as one.
type stack struct {
	// upper may be nil.
	upper  *os.File
	lowers []*os.File
	// opaque is set if the upper directory covers all that a partial tree lies on.
	opaque bool
	// base is the directory at the same path in the tree's base, or nil.
	base *os.File
}

func (s stack) close() {
	for _, dir := range append(s.lowers, s.upper, s.base) {
		_ = dir.Close()
	}
}

func fd(file *os.File) int { return int(file.Fd()) }

func openDir(parent int, name string) (*os.File, error) {
	dir, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(dir), name), nil
}

// A walk flattens one tree.
type walk struct {
	wire.Tree
	*copier
	xattrPrefix string
	top         stack
	walkers     chan struct{}
}

func (w *walk) run(dest target) (err error) {
	defer func() { w.top.close() }()
	if w.Upper != "" {
		if w.top.upper, err = openDir(unix.AT_FDCWD, w.Upper); err != nil {
			return fmt.Errorf("open %s: %w", w.Upper, err)
		}
		w.ctimes = newCtimeChecker(fd(w.top.upper))
	}
	for _, lower := range w.Lowers {
		dir, err := os.Open(lower)
		if err != nil {
			return err
		}
		w.top.lowers = append(w.top.lowers, dir)
	}
	if w.OnBase {
		if w.top.base, err = os.Open(w.Lowers[len(w.Lowers)-1]); err != nil {
			return err
		}
	}
	if linked, err := w.linkTree(dest); linked || err != nil {
		return err
	}
	return w.writeTree(dest)
}

// linkTree gives a shared tree the baseline's link and manifest, if nothing has changed.
func (w *walk) linkTree(dest target) (linked bool, err error) {
	if !w.Shared || w.manifest.previous == nil {
		return false, nil
	}
	listing, listed := w.list(false)
	charged, same := w.manifest.previous[string(recordKey(listingRecord, string(listing), nil))]
	if !listed || !same || unix.Linkat(fd(dest.baseline), w.Name, dest.dir, w.Name, 0) != nil {
		return false, nil
	}
	manifest := w.Name + wire.ManifestSuffix
	_ = unix.Linkat(fd(dest.baseline), manifest, dest.dir, manifest, 0) // without it, the next snapshot copies all
	w.shared += w.manifest.previous[string(recordKey(sharedRecord, "", nil))]
	w.remaining -= charged
	if w.remaining < 0 {
		return false, errOverLimit
	}
	return true, nil
}

// writeTree writes the tree and its manifest.
func (w *walk) writeTree(dest target) error {
	var listing []byte
	var listed bool
	if w.Shared {
		listing, listed = w.list(true) // first, so that a change during the copy shows next time
	}
	remaining, shared := w.remaining, w.shared
	if err := w.directory(w.top, dest, w.Name, "/"); err != nil {
		return err
	}
	if w.top.upper != nil && w.ctimes == nil {
		return nil
	}
	if listed {
		w.manifest.add(recordKey(listingRecord, string(listing), nil), remaining-w.remaining)
		w.manifest.add(recordKey(sharedRecord, "", nil), w.shared-shared)
	}
	if err := w.checkReserve(int64(len(w.manifest.next))); err != nil {
		return err
	}
	file := path.Join(dest.path, w.Name+wire.ManifestSuffix)
	w.unsynced.addFile(file)
	return os.WriteFile(file, w.manifest.next, 0o600)
}

// directory writes what a stack shows as the new directory name. at is its path in the tree.
func (w *walk) directory(from stack, parent target, name, at string) error {
	if strings.Count(at, "/") > maxDepth {
		return errTooDeep
	}
	if err := unix.Mkdirat(parent.dir, name, 0o700); err != nil {
		return err
	}
	dir, err := openDir(parent.dir, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	dest := target{dir: fd(dir), path: parent.path + "/" + name}
	layers := from.lowers
	w.mu.Lock()
	w.unsynced.addDir(dest.path)
	if from.upper != nil {
		layers = append([]*os.File{from.upper}, layers...)
		w.manifest.enter(parent, name, &dest)
		defer dest.baseline.Close()
	}
	w.mu.Unlock()

	subdirs, taken, toRead := &group{walkers: w.walkers}, map[string]bool{}, layers
	merges := from.mergesWithBase()
	if merges {
		toRead = layers[:len(layers)-1]
	}
	err = w.entries(from, toRead, taken, dest, at, subdirs)
	subdirErr := subdirs.wait()
	if err == nil {
		err = subdirErr
	}
	if err == nil {
		err = w.hideBase(from, merges, taken, dest)
	}
	if err != nil {
		return err
	}
	if at == "/" {
		// No overlay shows the top of a lower layer. It stays this process's, or an ordinary user could not rename it.
		return unix.Fchmod(dest.dir, 0o755)
	}
	if err := w.markPartial(from, dest); err != nil {
		return err
	}
	var swap [2]uint32
	if from.upper != nil {
		swap = w.Swap
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.copyAttributes(fd(layers[0]), dest.dir, swap)
}

// entries takes each name from the first layer that has it, and adds it to taken.
func (w *walk) entries(
	from stack, layers []*os.File, taken map[string]bool, dest target, at string, subdirs *group,
) error {
	for _, layer := range layers {
		names, err := layer.Readdirnames(0)
		if err != nil && !changed(err) {
			return err
		}
		for _, name := range names {
			childAt := path.Join(at, name)
			if taken[name] || !w.wanted(childAt) {
				continue
			}
			taken[name] = true
			if err := w.entry(from, layer, dest, name, childAt, subdirs); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) entry(from stack, layer *os.File, dest target, name, at string, subdirs *group) error {
	written := layer == from.upper
	failure := func(err error) error {
		if err == nil || (written && errors.Is(err, errVanished)) {
			return nil
		}
		return pathError(at, err)
	}
	var stat unix.Stat_t
	err := unix.Fstatat(fd(layer), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	switch {
	case err != nil:
		return failure(vanished(err))
	case stat.Mode&unix.S_IFMT == unix.S_IFCHR && w.Partial:
		return failure(w.whiteout(dest, name))
	case stat.Mode&unix.S_IFMT == unix.S_IFCHR: // hideBase writes it again, if it still hides anything
		return nil
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR && written:
		return failure(w.copyUpper(fd(layer), dest, name, &stat, w.Swap))
	case stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return failure(w.linkLower(fd(layer), dest, name, &stat))
	case written:
		return subdirs.start(func() error { return failure(w.upperDir(from, dest, name, at)) })
	}
	return subdirs.start(func() error { return failure(w.lowerDir(from, dest, name, at)) })
}

// pathError names the entry that failed, and none of its parents.
func pathError(at string, err error) error {
	if pathErr := new(os.PathError); errors.As(err, &pathErr) {
		return err
	}
	const longest = 200
	return &os.PathError{Op: "save", Path: fmt.Sprintf("%q", at[:min(len(at), longest)]), Err: err}
}

func (w *walk) wanted(at string) bool {
	return len(w.Only) == 0 || slices.ContainsFunc(w.Only, func(dir string) bool {
		return strings.HasPrefix(at+"/", dir+"/") || strings.HasPrefix(dir, at+"/")
	})
}

// upperDir takes a subdirectory of the upper directory.
func (w *walk) upperDir(from stack, dest target, name, at string) error {
	w.mu.Lock()
	err := w.charge(minFileCost)
	w.mu.Unlock()
	if err != nil {
		return err
	}
	upper, err := openDir(fd(from.upper), name)
	if err != nil {
		return vanished(err)
	}
	child := stack{upper: upper}
	defer func() { child.close() }()
	if err := child.enterBase(from, name); err != nil {
		return err
	}
	// A directory that was renamed records where its lower part is.
	redirect := w.overlayXattr(upper, "redirect")
	switch {
	case w.overlayXattr(upper, "opaque") == "y", w.Partial && replacesFile(from, name):
		child.opaque = true
	case redirect == "":
		child.lowers, err = descend(from.lowers, name)
	case path.IsAbs(redirect):
		child.lowers, err = descend(w.top.lowers, strings.Split(redirect[1:], "/")...)
	default:
		child.lowers, err = descend(from.lowers, redirect)
	}
	if err != nil {
		return err
	}
	return w.directory(child, dest, name, at)
}

// overlayXattr reads one of the overlay's attributes. Only the kernel can write those
// of the trusted kind, and an overlay that uses another kind never redirects.
func (w *walk) overlayXattr(dir *os.File, name string) string {
	if name == "redirect" && !strings.HasPrefix(w.xattrPrefix, "trusted.") {
		return ""
	}
	var value [unix.PathMax]byte
	size, err := unix.Fgetxattr(fd(dir), w.xattrPrefix+name, value[:])
	if err != nil {
		return ""
	}
	return string(value[:size])
}

// lowerDir takes a subdirectory that the workload has not touched.
func (w *walk) lowerDir(from stack, dest target, name, at string) error {
	lowers, err := descend(from.lowers, name)
	if err != nil {
		return err
	}
	child := stack{lowers: lowers}
	defer func() { child.close() }()
	if err := child.enterBase(from, name); err != nil {
		return err
	}
	w.mu.Lock()
	err = w.checkReserve(minFileCost)
	w.mu.Unlock()
	if err != nil {
		return err
	}
	return w.directory(child, dest, name, at)
}

// descend opens the lower directories that show at a path below these.
func descend(lowers []*os.File, names ...string) (found []*os.File, err error) {
	if names[0] == ".." || strings.Contains(names[0], "/") {
		return nil, fmt.Errorf("the overlay redirects to %q", names[0])
	}
	for _, lower := range lowers {
		dir, err := openDir(fd(lower), names[0])
		if errors.Is(err, unix.ENOENT) {
			continue
		}
		if changed(err) {
			break // anything but a directory covers all that is below it
		}
		if err != nil {
			stack{lowers: found}.close()
			return nil, err
		}
		found = append(found, dir)
	}
	if len(names) == 1 {
		return found, nil
	}
	defer stack{lowers: found}.close()
	return descend(found, names[1:]...)
}

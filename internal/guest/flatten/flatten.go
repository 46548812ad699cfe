//go:build linux

// Package flatten writes snapshots. It copies what a workload wrote and
// hard-links the rest, so each snapshot is one tree that needs no other.
//
// The workload may be running, so every step names one entry of an open
// directory and follows no link. It runs in a process of its own because an
// ordinary user can read a file of mode 000 only from a user namespace.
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

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// maxDepth bounds the open descriptors.
const maxDepth = 512

var (
	errOverLimit = errors.New("the space's files take more than its disk limit")
	errTooDeep   = fmt.Errorf("the space's directories are nested more than %d deep", maxDepth)
)

// Main carries out a wire.Flatten, prints the size of its trees, and returns the
// exit code. It gives up when its standard input closes, as that does when the host dies.
func Main(request string) int {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var job wire.Flatten
	err := json.Unmarshal([]byte(request), &job)
	var size int64
	if err == nil {
		size, err = run(job)
	}
	if err == nil {
		fmt.Print(size)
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

func run(job wire.Flatten) (size int64, err error) {
	scratch, err := os.Open(job.Scratch)
	if err != nil {
		return 0, err
	}
	defer scratch.Close()
	c := &copier{room: job.Limit, scratch: fd(scratch), keepOwners: job.KeepOwners}
	for _, tree := range job.Trees {
		if err := (&walk{Tree: tree, copier: c, marks: job.Marks}).run(); err != nil {
			return 0, err
		}
	}
	return job.Limit - c.room + c.shared, nil
}

// A stack is the directories that show as one.
type stack struct {
	// upper may be nil.
	upper  *os.File
	lowers []*os.File
}

func (s stack) close() {
	for _, dir := range append(s.lowers, s.upper) {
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
	marks string
	top   stack
}

func (w *walk) run() (err error) {
	defer func() { w.top.close() }()
	if w.Upper != "" {
		if w.top.upper, err = openDir(unix.AT_FDCWD, w.Upper); err != nil {
			return fmt.Errorf("open %s: %w", w.Upper, err)
		}
	}
	for _, lower := range w.Lowers {
		dir, err := os.Open(lower)
		if err != nil {
			return err
		}
		w.top.lowers = append(w.top.lowers, dir)
	}
	return w.directory(w.top, unix.AT_FDCWD, w.Dest, "/")
}

// directory writes what a stack shows as the new directory name. at is its path in the tree.
func (w *walk) directory(from stack, parent int, name, at string) error {
	if strings.Count(at, "/") > maxDepth {
		return errTooDeep
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return err
	}
	dest, err := openDir(parent, name)
	if err != nil {
		return err
	}
	defer dest.Close()

	layers := from.lowers
	if from.upper != nil {
		layers = append([]*os.File{from.upper}, layers...)
	}
	taken := map[string]bool{}
	for _, layer := range layers {
		names, err := layer.Readdirnames(0)
		if err != nil && !changed(err) {
			return err
		}
		for _, child := range names {
			childAt := path.Join(at, child)
			if taken[child] || !w.wanted(childAt) {
				continue
			}
			if layer == from.upper {
				err = w.written(from, fd(dest), child, childAt)
			} else {
				err = w.inherited(from, layer, fd(dest), child, childAt)
			}
			if err != nil && (layer != from.upper || !errors.Is(err, errVanished)) {
				return located(childAt, err)
			}
			taken[child] = true
		}
	}
	var swap [2]uint32
	if from.upper != nil {
		swap = w.Swap
	}
	return w.copyAttributes(fd(layers[0]), fd(dest), swap)
}

// located names the entry that failed, and none of its parents.
func located(at string, err error) error {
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

// written takes an entry of the upper directory.
func (w *walk) written(from stack, dest int, name, at string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(fd(from.upper), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return vanished(err)
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return w.copyEntry(fd(from.upper), dest, name, &stat, w.Swap)
	}
	if err := w.charge(leastCharge); err != nil {
		return err
	}
	upper, err := openDir(fd(from.upper), name)
	if err != nil {
		return vanished(err)
	}
	child := stack{upper: upper}
	defer func() { child.close() }()
	// A directory that was renamed records where its lower part is.
	switch redirect := w.mark(upper, "redirect"); {
	case w.mark(upper, "opaque") == "y":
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

// mark reads one of the overlay's attributes. Only the kernel can write those
// of the trusted kind, and an overlay that uses another kind never redirects.
func (w *walk) mark(dir *os.File, name string) string {
	if name == "redirect" && !strings.HasPrefix(w.marks, "trusted.") {
		return ""
	}
	var value [unix.PathMax]byte
	size, err := unix.Fgetxattr(fd(dir), w.marks+name, value[:])
	if err != nil {
		return ""
	}
	return string(value[:size])
}

// inherited takes an entry that the workload has not touched.
func (w *walk) inherited(from stack, layer *os.File, dest int, name, at string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(fd(layer), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return w.share(fd(layer), dest, name, &stat)
	}
	lowers, err := descend(from.lowers, name)
	if err != nil {
		return err
	}
	child := stack{lowers: lowers}
	defer child.close()
	if err := w.spare(leastCharge); err != nil {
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

//go:build linux

package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

const watchedEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM |
	unix.IN_MOVED_TO | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

var errOverflow = exhausted("more changed than the watch could keep up with; list the directory, and watch it anew")

// Watches counts a sandbox's watches, and the directories that they cover. Its zero value is ready.
type Watches struct{ open, dirs atomic.Int32 }

// A Watch follows the changes in a directory with an inotify instance of its own. It keeps no directory open,
// which would hold back the event of its removal.
type Watch struct {
	// Path is the directory's, with its links resolved.
	Path string

	all     *Watches
	request wire.File
	// as runs work with the rights of the watch's user. Waiting needs none, and so holds no thread.
	as      func(work func() error) error
	inotify *os.File
	fd      int
	dirs    map[int32]*watchedDir
	// replacing is the cookie of the rename by which a file call puts a new file in an old one's place.
	replacing uint32
}

// A watchedDir is a node of the watched tree. The top has no parent.
type watchedDir struct {
	descriptor int32
	parent     *watchedDir
	name       string
	children   map[string]*watchedDir
}

// pathOf returns a child's path, relative to the top.
func (d *watchedDir) pathOf(name string) string {
	for ; d.parent != nil; d = d.parent {
		name = d.name + "/" + name
	}
	return name
}

// isBelow reports whether d is other, or lies below it.
func (d *watchedDir) isBelow(other *watchedDir) bool {
	return d != nil && (d == other || d.parent.isBelow(other))
}

// Start begins a watch, which must be closed. Follow then misses no change.
func (all *Watches) Start(file wire.File, as func(work func() error) error) (*Watch, error) {
	w := &Watch{all: all, request: file, as: as, dirs: map[int32]*watchedDir{}}
	if all.open.Add(1) > wire.MaxWatches {
		w.Close()
		return nil, exhausted("the space is at its limit of %d watches; end one first", wire.MaxWatches)
	}
	var err error
	if w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		w.Close()
		return nil, exhausted("no inotify instance is left (%v); end a watch, or a program that has one", err)
	}
	w.inotify = os.NewFile(uintptr(w.fd), "inotify")
	err = as(func() error {
		return withExisting(file.Path, true, func(p *place) error {
			w.Path = p.path
			return w.add(p.parent, p.name, nil, nil)
		})
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func exhausted(format string, args ...any) error {
	return &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(format, args...)}
}

// Interrupt makes Follow return. It may be called at any time.
func (w *Watch) Interrupt() { _ = w.inotify.SetReadDeadline(time.Now()) } // it fails once the watch is closed

// Close frees the watch, once Follow has returned.
func (w *Watch) Close() {
	_ = w.inotify.Close() // it may be nil
	w.all.dirs.Add(-int32(len(w.dirs)))
	w.all.open.Add(-1)
}

// add watches a directory and, if the watch is recursive, those below it. found, unless nil, gets all that they
// hold, since that may have come before they were watched.
func (w *Watch) add(parent dir, name string, above *watchedDir, found func(wire.Change) error) error {
	node, err := w.addOne(parent, name, above)
	if node == nil || !w.request.Recursive {
		return err
	}
	return parent.eachChild(name, func(opened dir, child string) error {
		stat, err := opened.lstat(child)
		if err != nil {
			return ignoreUnreachable(err)
		}
		relative := node.pathOf(child)
		if len(relative) > wire.MaxPath || strings.HasPrefix(child, tempPrefix) {
			return nil
		}
		if found != nil {
			if err := found(wire.Change{Type: wire.Created, Path: []byte(relative), IsDir: isDir(&stat)}); err != nil {
				return err
			}
		}
		if !isDir(&stat) {
			return nil
		}
		return ignoreUnreachable(w.add(opened, child, node, found))
	})
}

// addOne returns nil for a directory that is watched already.
func (w *Watch) addOne(parent dir, name string, above *watchedDir) (*watchedDir, error) {
	opened, err := parent.openDir(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer opened.close()
	// inotify takes only a path, and the workload cannot make this one lead elsewhere.
	descriptor, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(int(opened)), watchedEvents)
	if errors.Is(err, syscall.ENOSPC) {
		return nil, exhausted("the space has no inotify watches left; watch fewer directories")
	}
	if err != nil {
		return nil, err
	}
	node := w.dirs[int32(descriptor)]
	if node != nil {
		if node.parent == above && node.name == name || above.isBelow(node) {
			return nil, nil //nolint:nilnil // see above
		}
		// It has moved, and the events that say so are still to be read.
		w.forget(node)
		return w.addOne(parent, name, above)
	}
	node = &watchedDir{descriptor: int32(descriptor), parent: above, name: name, children: map[string]*watchedDir{}}
	w.dirs[node.descriptor] = node
	if above != nil {
		above.children[name] = node
	}
	if w.all.dirs.Add(1) > wire.MaxWatchedDirs {
		return nil, exhausted("the space's watches are over their limit of %d directories; watch a smaller tree",
			wire.MaxWatchedDirs)
	}
	return node, nil
}

// ignoreUnreachable passes over what has vanished or may not be read, as a listing does.
func ignoreUnreachable(err error) error {
	for _, reason := range []wire.Reason{wire.NotFound, wire.NotDirectory, wire.Denied} {
		if wire.HasReason(pathError("", err), reason) {
			return nil
		}
	}
	return err
}

// forget stops watching a directory and those below it.
func (w *Watch) forget(node *watchedDir) {
	for _, child := range node.children {
		w.forget(child)
	}
	if node.parent.children[node.name] == node {
		delete(node.parent.children, node.name)
	}
	delete(w.dirs, node.descriptor)
	w.all.dirs.Add(-1)
	_, _ = unix.InotifyRmWatch(w.fd, uint32(node.descriptor)) // the kernel drops that of a deleted directory itself
}

// Follow sends each change until the directory itself is deleted or moved, and returns that last change.
func (w *Watch) Follow(send func(wire.Change) error) (wire.Change, error) {
	buffer := make([]byte, wire.ChunkSize)
	for {
		size, err := w.inotify.Read(buffer)
		if err != nil {
			return wire.Change{}, err
		}
		for rest := buffer[:size]; len(rest) > 0; {
			var event unix.InotifyEvent
			header, err := binary.Decode(rest, binary.NativeEndian, &event)
			if err != nil {
				return wire.Change{}, err
			}
			name := string(bytes.TrimRight(rest[header:][:event.Len], "\x00"))
			rest = rest[header+int(event.Len):]
			if node := w.dirs[event.Wd]; node != nil && node.parent == nil {
				switch {
				case event.Mask&unix.IN_MOVE_SELF != 0:
					return wire.Change{Type: wire.Renamed, IsDir: true}, nil
				case event.Mask&(unix.IN_DELETE_SELF|unix.IN_IGNORED) != 0:
					return wire.Change{Type: wire.Removed, IsDir: true}, nil
				}
			}
			if err := w.handle(event, name, send); err != nil {
				return wire.Change{}, err
			}
		}
	}
}

// handle sends the changes that an event stands for, and keeps the tree of watched directories up to date.
func (w *Watch) handle(event unix.InotifyEvent, name string, send func(wire.Change) error) error {
	node := w.dirs[event.Wd]
	switch {
	case event.Mask&unix.IN_Q_OVERFLOW != 0:
		return errOverflow
	case node != nil && event.Mask&unix.IN_IGNORED != 0:
		w.forget(node)
		return nil
	case node == nil || name == "" || len(node.pathOf(name)) > wire.MaxPath:
		return nil // an event with no name is the directory's own, which its parent gets too
	case isUnnamed(name) && event.Mask&(unix.IN_MODIFY|unix.IN_ATTRIB) != 0:
		return nil
	case strings.HasPrefix(name, tempPrefix):
		if event.Mask&unix.IN_MOVED_FROM != 0 {
			w.replacing = event.Cookie
		}
		return nil
	}
	change := wire.Change{Path: []byte(node.pathOf(name)), IsDir: event.Mask&unix.IN_ISDIR != 0}
	switch {
	case event.Mask&unix.IN_MODIFY != 0,
		event.Mask&unix.IN_MOVED_TO != 0 && event.Cookie == w.replacing && !change.IsDir:
		change.Type = wire.Written
	case event.Mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		change.Type = wire.Created
	case event.Mask&unix.IN_DELETE != 0:
		change.Type = wire.Removed
	case event.Mask&unix.IN_MOVED_FROM != 0:
		change.Type = wire.Renamed
		if child := node.children[name]; child != nil {
			w.forget(child)
		}
	default:
		change.Type = wire.ModeChanged
	}
	if err := send(change); err != nil {
		return err
	}
	// A change of mode may have opened a directory that could not be watched before.
	if !change.IsDir || !w.request.Recursive || change.Type != wire.Created && change.Type != wire.ModeChanged {
		return nil
	}
	target := path.Join(w.Path, string(change.Path))
	err := w.as(func() error {
		return withExisting(target, false, func(p *place) error {
			if p.path != target { // a link has taken the place of a directory on the way
				return fs.ErrNotExist
			}
			return w.add(p.parent, p.name, node, send)
		})
	})
	return ignoreUnreachable(err)
}

// isUnnamed reports whether a name is like that of a file made with O_TMPFILE, which is its inode's number.
func isUnnamed(name string) bool {
	number, marked := strings.CutPrefix(name, "#")
	return marked && number != "" && strings.Trim(number, "0123456789") == ""
}

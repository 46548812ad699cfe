package layer

import (
	"archive/tar"
	"errors"
	"path"
	"strings"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"

	maxName  = 255
	maxLinks = 40
	maxDepth = 512
	maxNodes = 4 << 20
)

var (
	errOutside = errors.New("leads outside the root through a link")
	errMissing = errors.New("goes through a link to a place that is not in the image")
	errNotDir  = errors.New("lies below something that is not a directory")
	errLoop    = errors.New("goes through too many links")
	errTooBig  = errors.New("has too long a path, or is one more than an image may hold")
)

// A Tree is the root filesystem that a stack of layers comes to.
type Tree struct {
	root *node
	// applied counts the layers so far.
	applied int
	nodes   int
}

type node struct {
	*entry
	// content is where a regular file is on disk.
	content  string
	parent   *node
	children map[string]*node
	depth    int
	// touched is the last layer that put something here or below. A whiteout hides only what lower layers made.
	touched int
}

func impliedDirectory() *entry { return &entry{Type: tar.TypeDir, Mode: 0o755} }

// Stack applies layers, lowest first. It fails with a RefusedError.
func Stack(layers ...*Layer) (*Tree, error) {
	t := &Tree{root: &node{entry: impliedDirectory(), children: map[string]*node{}}}
	for _, layer := range layers {
		t.applied++
		for i := range layer.entries {
			if err := t.apply(&layer.entries[i], layer.content(i)); err != nil {
				return nil, &RefusedError{string(layer.entries[i].Name), err.Error()}
			}
		}
	}
	return t, nil
}

// File returns where on disk the regular file at name is, following links within the tree.
func (t *Tree) File(name string) (content string, ok bool) {
	found, err := t.walk(t.root, name, false, new(int))
	if err != nil || found.Type != tar.TypeReg {
		return "", false
	}
	return found.content, true
}

// Empty reports whether the root holds nothing.
func (t *Tree) Empty() bool { return len(t.root.children) == 0 }

func split(name []byte) (dir, base string) { return path.Split(path.Clean("/" + string(name))) }

func (t *Tree) apply(e *entry, content string) error {
	dirName, base := split(e.Name)
	if base == "" {
		// The root keeps its own mode: archives of a private directory would lock a space out.
		if e.Type != tar.TypeDir {
			return errors.New("would replace the root")
		}
		return nil
	}
	hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
	dir, err := t.directory(dirName, true)
	if isWhiteout && errors.Is(err, errNotDir) {
		// Some builders list what was in a directory after the file that replaced it.
		return nil
	}
	if err != nil {
		return err
	}
	for above := dir; above != nil && above.touched != t.applied; above = above.parent {
		above.touched = t.applied
	}
	old := dir.children[base]
	switch {
	case base == opaqueWhiteout:
		for name := range dir.children {
			t.hide(dir, name)
		}
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return errors.New("is a whiteout of no file in its directory")
	case isWhiteout:
		t.hide(dir, hidden)
	case e.Type == tar.TypeDir && old != nil && old.Type == tar.TypeDir:
		old.entry, old.touched = e, t.applied
	case e.Type == tar.TypeLink:
		err = t.link(dir, base, e.Link)
	default:
		_, err = t.put(dir, base, e, content)
	}
	return err
}

func (t *Tree) link(dir *node, name string, to []byte) error {
	targetDir, targetName := split(to)
	if in, err := t.directory(targetDir, false); err == nil {
		if target := in.children[targetName]; target != nil && target.Type != tar.TypeDir {
			_, err := t.put(dir, name, target.entry, target.content)
			return err
		}
	}
	return errors.New("is a hard link to something that is not a file in the image")
}

func (t *Tree) put(dir *node, name string, e *entry, content string) (*node, error) {
	t.nodes++
	if t.nodes > maxNodes || dir.depth >= maxDepth || len(name) > maxName {
		return nil, errTooBig
	}
	made := &node{entry: e, content: content, parent: dir, depth: dir.depth + 1, touched: t.applied}
	if e.Type == tar.TypeDir {
		made.children = map[string]*node{}
	}
	dir.children[name] = made
	return made, nil
}

// hide removes what lower layers put at and below name.
func (t *Tree) hide(dir *node, name string) {
	child := dir.children[name]
	if child == nil || child.touched != t.applied {
		delete(dir.children, name)
		return
	}
	for name := range child.children {
		t.hide(child, name)
	}
}

func (t *Tree) directory(name string, create bool) (*node, error) {
	dir, err := t.walk(t.root, name, create, new(int))
	if err == nil && dir.Type != tar.TypeDir {
		return nil, errNotDir
	}
	return dir, err
}

// walk follows name as a process inside the image would. create makes the
// directories that name itself implies, but never the target of a link: one
// that is not in the image is meant for the host.
func (t *Tree) walk(at *node, name string, create bool, links *int) (*node, error) {
	if strings.HasPrefix(name, "/") {
		at = t.root
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." {
			continue
		}
		var err error
		next := at.children[part]
		switch {
		case at.Type != tar.TypeDir:
			err = errNotDir
		case part == ".." && at.parent == nil:
			err = errOutside
		case part == "..":
			at = at.parent
		case next == nil && create:
			at, err = t.put(at, part, impliedDirectory(), "")
		case next == nil:
			err = errMissing
		case next.Type != tar.TypeSymlink:
			at = next
		case *links >= maxLinks:
			err = errLoop
		default:
			*links++
			at, err = t.walk(at, string(next.Link), false, links)
		}
		if err != nil {
			return nil, err
		}
	}
	return at, nil
}

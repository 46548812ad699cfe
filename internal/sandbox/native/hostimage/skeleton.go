//go:build linux

package hostimage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// A Skeleton is a small tree of directories, files and links, by absolute path.
type Skeleton map[string]node

type nodeKind int

const (
	dirNode nodeKind = iota
	fileNode
	linkNode
	copyNode
	// An opaqueNode is a directory that covers those of an overlay's lower layers.
	opaqueNode
)

type node struct {
	kind nodeKind
	// text is a file's content, a link's target, a stamp of what is copied, or the attribute of an opaque directory.
	text string
}

// Dir adds a directory.
func (s Skeleton) Dir(path string) { s.add(path, node{kind: dirNode}) }

// File adds a file, which is executable if it begins with #!.
func (s Skeleton) File(path, content string) { s.add(path, node{fileNode, content}) }

// Link adds a symbolic link.
func (s Skeleton) Link(path, target string) { s.add(path, node{linkNode, target}) }

// Copy adds a copy of the host's file at the same path.
func (s Skeleton) Copy(path string, info fs.FileInfo) {
	s.add(path, node{copyNode, fmt.Sprint(info.Size(), info.ModTime().UnixNano())})
}

// add leaves out what lies below a link: building it would follow the link on the host.
func (s Skeleton) add(path string, added node) {
	for parent := filepath.Dir(path); parent != "/"; parent = filepath.Dir(parent) {
		if s[parent].kind != dirNode {
			return
		}
	}
	if _, taken := s[path]; taken {
		return
	}
	s[path] = added
	for parent := filepath.Dir(path); parent != "/"; parent = filepath.Dir(parent) {
		s[parent] = node{kind: dirNode}
	}
}

// Build returns a directory in cache that holds the tree, and builds it by way
// of scratch unless an equal tree is there. Its user and group are owner, or
// this process's if that is 0.
func (s Skeleton) Build(cache, scratch string, owner int) (string, error) {
	paths := slices.Sorted(maps.Keys(s))
	digest := sha256.New()
	fmt.Fprintln(digest, owner)
	for _, path := range paths {
		fmt.Fprintf(digest, "%q %d %q\n", path, s[path].kind, s[path].text)
	}
	built := filepath.Join(cache, fmt.Sprintf("root-%x", digest.Sum(nil)[:12]))
	if _, err := os.Stat(built); err == nil {
		return built, nil
	}

	draft, err := os.MkdirTemp(scratch, "root-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	for _, path := range paths {
		if err := s[path].create(draft+path, path); err != nil {
			return "", err
		}
	}
	if owner != 0 {
		for _, path := range append(paths, "/") {
			if err := os.Lchown(draft+path, owner, owner); err != nil {
				return "", err
			}
		}
	}
	if err := errors.Join(os.Chmod(draft, 0o755), os.MkdirAll(cache, 0o700)); err != nil {
		return "", err
	}
	// Sync before the rename, or a power failure could leave a tree of empty files.
	written := []string{draft}
	for _, path := range paths {
		if s[path].kind != linkNode {
			written = append(written, draft+path)
		}
	}
	if err := datadir.Sync(written...); err != nil {
		return "", err
	}
	// Another process may have built the same tree meanwhile.
	if err := os.Rename(draft, built); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return built, nil
}

// create sets modes explicitly, whatever the user's umask.
func (n node) create(at, hostPath string) error {
	content := []byte(n.text)
	switch n.kind {
	case dirNode:
		return errors.Join(os.Mkdir(at, 0o755), os.Chmod(at, 0o755))
	case opaqueNode:
		return errors.Join(os.Mkdir(at, 0o755), os.Chmod(at, 0o755), unix.Setxattr(at, n.text, []byte("y"), 0))
	case linkNode:
		return os.Symlink(n.text, at)
	case copyNode:
		var err error
		if content, err = os.ReadFile(hostPath); err != nil {
			return err
		}
	}
	mode := fs.FileMode(0o644)
	if n.kind == fileNode && strings.HasPrefix(n.text, scriptMagic) {
		mode = 0o755
	}
	return errors.Join(os.WriteFile(at, content, mode), os.Chmod(at, mode))
}

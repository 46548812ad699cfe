package tool

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxOpenEntries is the most that a subdirectory may hold directly, and still be shown entry by entry.
	maxOpenEntries = 200
	// maxListings bounds the further listings of a tree that is too large for one.
	maxListings = 100
)

// A node is an entry of a listing.
type node struct {
	protocol.FileEntry
	children []*node
	// uncounted says that children is not all that a directory holds.
	uncounted bool
	// shown says that a directory's children get lines of their own.
	shown bool
}

func listFiles(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	root := &node{FileEntry: protocol.FileEntry{Path: cmp.Or(call.Path, ".")}}
	listings := maxListings
	if err := runner.fill(ctx, root, call.Recursive, &listings); err != nil {
		return failure(ctx, err)
	}
	if len(root.children) == 0 {
		return Result{Text: "[the directory is empty]"}
	}
	room := runner.MaxText - noteBytes
	share := room
	if slices.ContainsFunc(root.children, func(child *node) bool { return len(child.children) > 0 }) {
		share /= 2 // so that many files at the top do not hide all that is below
	}
	left := root.dropBeyond(share)
	// Directories are opened level by level, the small ones first, while there is room.
	room -= root.linesSize()
	for level := root.children; len(level) > 0; {
		level = slices.Clone(level)
		slices.SortStableFunc(level, func(a, b *node) int { return len(a.children) - len(b.children) })
		var next []*node
		for _, dir := range level {
			if files.IsVendored(dir.Name) || len(dir.children) == 0 || len(dir.children) > maxOpenEntries {
				continue
			}
			if size := dir.linesSize(); size <= room {
				dir.shown, room, next = true, room-size, append(next, dir.children...)
			}
		}
		level = next
	}
	lines := root.appendLines(nil)
	if left > 0 {
		lines = append(lines, fmt.Sprintf("[and %d more entries]", left))
	}
	return Result{Text: strings.Join(lines, "\n")}
}

// fill lists a directory. A tree that is too large for one listing is taken a subdirectory at a time.
func (r Runner) fill(ctx context.Context, dir *node, recursive bool, listings *int) error {
	entries, err := r.Space.ListFiles(ctx, dir.Path, recursive)
	if recursive && protocol.CodeOf(err) == protocol.CodeTooLarge && !files.IsVendored(dir.Name) {
		if err := r.fill(ctx, dir, false, listings); err != nil {
			return err
		}
		for _, child := range dir.children {
			if child.Type == protocol.TypeDirectory {
				*listings--
				child.uncounted = *listings < 0 || r.fill(ctx, child, true, listings) != nil
			}
		}
		return ctx.Err()
	}
	// A directory comes before its content.
	directories := map[string]*node{}
	for _, entry := range entries {
		child, parent := &node{FileEntry: entry}, cmp.Or(directories[path.Dir(entry.Path)], dir)
		parent.children = append(parent.children, child)
		if entry.Type == protocol.TypeDirectory {
			directories[path.Clean(entry.Path)] = child
		}
	}
	return err
}

// dropBeyond keeps the children whose lines fit in room bytes, directories first, and counts the rest.
func (n *node) dropBeyond(room int) (dropped int) {
	all := len(n.children)
	for _, directories := range []bool{true, false} {
		n.children = slices.DeleteFunc(n.children, func(child *node) bool {
			if (child.Type == protocol.TypeDirectory) != directories {
				return false
			}
			room -= len(child.line()) + 1
			return room < 0
		})
	}
	return all - len(n.children)
}

func (n *node) linesSize() (size int) {
	for _, child := range n.children {
		size += len(child.line()) + 1
	}
	return size
}

func (n *node) appendLines(lines []string) []string {
	for _, child := range n.children {
		lines = append(lines, child.line())
		if child.shown {
			lines = child.appendLines(lines)
		}
	}
	return lines
}

func (n *node) line() string {
	name := termtext.Line(n.Path) // it may hold a line break
	switch {
	case n.Type == protocol.TypeSymlink:
		return name + " (a link)"
	case n.Type != protocol.TypeDirectory:
		return fmt.Sprintf("%s (%d bytes)", name, n.Size)
	case n.shown || len(n.children) == 0 && !n.uncounted:
		return name + "/"
	}
	switch count, whole := n.countFiles(); {
	case !whole:
		return name + "/ (too many files to count, not listed)"
	case count == 1:
		return name + "/ (1 file, not listed)"
	default:
		return fmt.Sprintf("%s/ (%d files, not listed)", name, count)
	}
}

func (n *node) countFiles() (count int, whole bool) {
	if n.Type != protocol.TypeDirectory {
		return 1, true
	}
	whole = !n.uncounted
	for _, child := range n.children {
		more, counted := child.countFiles()
		count, whole = count+more, whole && counted
	}
	return count, whole
}

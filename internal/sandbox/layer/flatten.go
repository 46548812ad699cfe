package layer

import (
	"archive/tar"
	"context"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Flatten writes the tree at root, which must not exist, and returns the size
// of its files. They are hard links to the layers' own, and must never be
// written. Device nodes are left out.
func (t *Tree) Flatten(ctx context.Context, root string, owner Owner, budget *Budget) (size int64, err error) {
	f := flattener{owner: owner, budget: budget, counted: map[*entry]bool{}}
	err = f.write(ctx, root, t.root)
	return f.size, err
}

type flattener struct {
	owner   Owner
	budget  *Budget
	counted map[*entry]bool
	size    int64
}

func (f *flattener) write(ctx context.Context, path string, n *node) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch n.Type {
	case tar.TypeChar, tar.TypeBlock:
		return nil
	case tar.TypeReg:
		if !f.counted[n.entry] {
			f.counted[n.entry] = true
			f.size += n.Size
		}
		return os.Link(n.content, path)
	}
	err := f.budget.take(blockSize)
	switch {
	case err != nil:
	case n.Type == tar.TypeSymlink:
		err = os.Symlink(string(n.Link), path)
	case n.Type == tar.TypeFifo:
		err = os.NewSyscallError("mkfifo", unix.Mkfifo(path, 0o600))
	default:
		err = os.Mkdir(path, 0o700)
	}
	if err != nil {
		return err
	}
	for name, child := range n.children {
		if err := f.write(ctx, filepath.Join(path, name), child); err != nil {
			return err
		}
	}
	// Last, since a directory may be read-only, and filling it changes its time.
	return f.owner.setMetadata(path, n.entry)
}

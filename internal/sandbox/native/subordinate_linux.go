package native

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/sandbox/native/oci"
	"github.com/agent-spaces/spaces/internal/wire"
)

// An ordinary user owns every file of an image or a skeleton, and is agent in a sandbox. Only the machine's root can
// make an idmapped mount. So a sandbox with subordinate ids gets copies that have the right owners.

// buildSkeleton returns a directory with the tree, which the root of a sandbox with those ids owns if it has one.
func (b *backend) buildSkeleton(ctx context.Context, skeleton hostimage.Skeleton, ids identity) (string, error) {
	built, err := skeleton.Build(b.dir.Path(cacheDir), b.owner.Scratch, b.ids.imageOwner().Base)
	if err != nil || !ids.subordinate {
		return built, err
	}
	dest := built + "-" + ids.rangeName()
	return dest, b.copySwapped(ctx, wire.Tree{Upper: built, Partial: true}, dest, nil)
}

// ownedImage returns the image's root with the owners that its layers name.
func (b *backend) ownedImage(ctx context.Context, lease *oci.Lease) (string, error) {
	dest := lease.Beside(b.sudoIDs.rangeName())
	return dest, b.copySwapped(ctx, wire.Tree{Upper: lease.Root}, dest, func() (owners []wire.FileOwner, err error) {
		err = lease.Owners(ownGuestUID, func(path string, uid, gid int) {
			owners = append(owners, wire.FileOwner{Path: []byte(path), UID: uid, GID: gid})
		})
		return owners, err
	})
}

// copySwapped copies a tree to dest unless that exists. Root and agent trade places in it, and then the paths that
// owners returns get theirs. Callers share one copying, which goes on if ctx ends.
func (b *backend) copySwapped(
	ctx context.Context, tree wire.Tree, dest string, owners func() ([]wire.FileOwner, error),
) error {
	copied := b.copies.DoChan(dest, func() (any, error) {
		if _, err := os.Lstat(dest); err == nil {
			return nil, nil
		}
		return nil, b.writeSwapped(context.WithoutCancel(ctx), tree, dest, owners)
	})
	select {
	case result := <-copied:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *backend) writeSwapped(
	ctx context.Context, tree wire.Tree, dest string, owners func() ([]wire.FileOwner, error),
) (err error) {
	draft, err := os.MkdirTemp(b.owner.Scratch, ".copy-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, datadir.RemoveTree(draft)) }()
	tree.Name, tree.Swap = "tree", [2]uint32{0, wire.UID}
	if owners != nil {
		list, err := owners()
		text, marshalErr := json.Marshal(list)
		tree.Owners = filepath.Join(draft, "owners")
		if err := errors.Join(err, marshalErr, os.WriteFile(tree.Owners, text, 0o600)); err != nil {
			return err
		}
	}
	job := wire.Flatten{
		Dest: draft, Trees: []wire.Tree{tree}, Limit: math.MaxInt64 / 2, Marks: userXattrPrefix, KeepOwners: true,
	}
	if _, err := b.flatten(ctx, job, b.sudoIDs, nil, func(_ context.Context, read func() error) error {
		return read()
	}); err != nil {
		return fmt.Errorf("copy files for a space with sudo: %w", err)
	}
	// Another process may have made the same copy meanwhile.
	if err := os.Rename(filepath.Join(draft, tree.Name), dest); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return datadir.Sync(filepath.Dir(dest))
}

// giveToRoot makes the sandbox's root the owner of directories that no workload has had yet.
func (b *backend) giveToRoot(dirs []string) (err error) {
	if len(dirs) > 0 && b.sudoIDs.subordinate {
		_, err = b.sudoMounter.run(b, b.sudoIDs, wire.MountJob{GiveToRoot: dirs})
		return err
	}
	for _, dir := range dirs {
		err = errors.Join(err, os.Chown(dir, hostIDBase, hostIDBase))
	}
	return err
}

package native

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/oci"
	"github.com/agent-spaces/spaces/internal/sandbox/native/snapshots"
	"github.com/agent-spaces/spaces/protocol"
)

// images is the host image, the OCI images and the snapshots.
type images struct {
	store     *oci.Store
	snapshots *snapshots.Store
	hostEnv   func() map[string]string
}

func (b *backend) Images() sandbox.Images { return b.images }

func (b *backend) openImages() (*images, error) {
	store, err := oci.Open(b.dir.Path("images"), b.ids.imageOwner(), b.owner.Scratch)
	if err != nil {
		return nil, err
	}
	all := &images{store: store, hostEnv: func() map[string]string { return b.root.image.Env() }}
	all.snapshots = &snapshots.Store{
		Dir: b.dir.Path("snapshots"), Scratch: b.owner.Scratch,
		Trash: &store.Trash, Pins: all, Sandboxes: b.sandboxDirs,
	}
	return all, nil
}

// sandboxDirs yields the temporary directories first, since Keep moves them among the kept ones.
func (b *backend) sandboxDirs(yield func(string, error) bool) {
	each := func(parent string, visit func(string) bool) bool {
		entries, err := os.ReadDir(parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return yield("", err)
		}
		for _, entry := range entries {
			if !visit(filepath.Join(parent, entry.Name())) {
				return false
			}
		}
		return true
	}
	found := func(dir string) bool { return yield(dir, nil) }
	if each(filepath.Dir(b.owner.Scratch), func(scratch string) bool { return each(scratch, found) }) {
		each(b.dir.Path(keptDir), found)
	}
}

// Pin keeps an image from being removed. The host image needs no pin.
func (i *images) Pin(id, holder string) error {
	if id == sandbox.HostImage {
		return nil
	}
	return i.store.Pin(id, holder)
}

func (i *images) Unpin(holder string) error { return i.store.Unpin(holder) }

// Provided returns all, since only the operator adds to this store.
func (i *images) Provided(string) sandbox.Catalog { return i }

func (i *images) Resolve(_ context.Context, name string) (string, error) {
	if name == sandbox.HostImage {
		return name, nil
	}
	id, err := i.store.Resolve(name)
	advice, built := sandbox.HowToGet(name)
	missing, ok := errors.AsType[*protocol.Error](err)
	if ok && missing.Code == protocol.CodeImageNotFound && built {
		err = protocol.Errorf(missing.Code, "image %q not found; try: %s", name, advice)
	}
	return id, err
}

func (i *images) Config(ctx context.Context, id string) (sandbox.ImageConfig, error) {
	if id == sandbox.HostImage {
		return sandbox.ImageConfig{Env: map[string]string{"PATH": i.hostEnv()["PATH"]}}, nil
	}
	if sandbox.IsSnapshotID(id) {
		record, err := i.snapshots.Record(id)
		if err != nil {
			return sandbox.ImageConfig{}, err
		}
		base, err := i.Config(ctx, record.Base)
		return sandbox.ImageConfig{Env: base.Env}, err
	}
	lease, err := i.store.Use(id)
	if err != nil {
		return sandbox.ImageConfig{}, err
	}
	return sandbox.ImageConfig{Env: lease.Env, User: lease.User, Workdir: lease.Workdir}, lease.Close()
}

// toImage leaves out the default tag, as users do and as the Docker backend does.
func toImage(found oci.Image, err error) (sandbox.Image, error) {
	return sandbox.Image{
		Name: strings.TrimSuffix(found.Name, ":latest"), ID: found.ID, Size: found.Size, CreatedAt: found.CreatedAt,
	}, err
}

func (i *images) List(context.Context) ([]sandbox.Image, error) {
	stored, err := i.store.List()
	if err != nil {
		return nil, err
	}
	list := []sandbox.Image{{Name: sandbox.HostImage, ID: sandbox.HostImage}}
	for _, found := range stored {
		entry, _ := toImage(found, nil)
		list = append(list, entry)
	}
	return list, nil
}

func (i *images) Pull(ctx context.Context, reference string, progress sandbox.Progress) (sandbox.Image, error) {
	return toImage(i.store.Pull(ctx, reference, progress))
}

func (i *images) Import(
	ctx context.Context, archive io.Reader, name string, progress sandbox.Progress,
) (sandbox.Image, error) {
	return toImage(i.store.Import(ctx, archive, name, progress))
}

func (i *images) Remove(_ context.Context, name string) error {
	if name == sandbox.HostImage {
		return protocol.Errorf(protocol.CodeConflict,
			"the image %q is this machine's own system, and cannot be removed", name)
	}
	return i.store.Remove(name)
}

func (i *images) Snapshots(context.Context) ([]string, error) { return i.snapshots.Held() }

func (i *images) RemoveSnapshot(_ context.Context, id string) error { return i.snapshots.Release(id) }

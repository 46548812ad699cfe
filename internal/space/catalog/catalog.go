// Package catalog knows the images that spaces start from: the backend's, which all keys
// share, and each key's snapshots and built images, whose names are in the store.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Settings are the operator's part of a catalog's Options.
type Settings struct {
	// DefaultImage defaults to the backend's.
	DefaultImage string
	// MaxSnapshots caps the snapshots of each key but an admin's. Zero means no cap.
	MaxSnapshots int
	// Snapshots, if set, lists those that a service with no store may start from.
	Snapshots func() ([]store.Snapshot, error)
	// Records, if set, lets such a service build images. A server may be using the same store.
	Records *store.Store
	// AllowImages holds the patterns of the images that are pulled on first use, and Progress may follow that.
	AllowImages []string
	Progress    sandbox.Progress
}

// Spaces is what a catalog needs of the service whose spaces use its images.
type Spaces interface {
	// Admit begins work that the service's Close waits for, unless it is closing or unhealthy.
	Admit() (done func(), err error)
	// SpaceOn returns a live space that uses an image, with its key, or an empty id.
	SpaceOn(imageID string) (spaceID, keyID string)
	// DropPooled stops the unused sandboxes of an image.
	DropPooled(imageID string)
	// Alive reports whether the process with an owner id may still be running.
	Alive(ownerID string) bool
}

// Options configure New.
type Options struct {
	Settings
	Backend sandbox.Backend
	// Store is nil where no snapshot can be taken or removed.
	Store *store.Store
	// OwnerID is this process's. Shared says that servers on other machines use the Store too.
	OwnerID string
	Shared  bool
	Spaces  Spaces
	// Life ends the pulls in progress when it ends.
	Life context.Context
	Log  *slog.Logger
}

// A Catalog finds, records and removes images. Its methods may run at once.
type Catalog struct {
	options Options
	images  sandbox.Images
	store   *store.Store
	locks   *locks

	pulls     singleflight.Group
	pullSlots *semaphore.Weighted
}

// New returns a catalog of a backend's images.
func New(options Options) *Catalog {
	options.DefaultImage = cmp.Or(options.DefaultImage, options.Backend.Traits().DefaultImage)
	if options.Progress == nil {
		options.Progress = func(string, int64, int64) {}
	}
	return &Catalog{
		options: options, images: options.Backend.Images(), store: cmp.Or(options.Store, options.Records),
		locks: newLocks(), pullSlots: semaphore.NewWeighted(maxPulls),
	}
}

// An Image is what a name stands for at one moment.
type Image struct {
	Name, ID string
	// Login is that of the space which a snapshot was taken of, or what a Dockerfile set, and otherwise empty.
	Login store.Login
	// Kernels are those that had state in that space.
	Kernels []store.Kernel
	// OfKey is set for a snapshot or a built image.
	OfKey bool
}

// Hold finds an image by name, or the default for an empty one, and keeps it from removal until release.
// It pulls one that is missing and allowed.
func (c *Catalog) Hold(ctx context.Context, caller auth.Caller, name string) (image Image, release func(), err error) {
	image.Name = cmp.Or(name, c.options.DefaultImage)
	image.ID, err = c.locks.findAndHold(func() (string, error) {
		if name == "" { // never a snapshot: the default is the operator's choice for every key
			return c.resolveOrPull(ctx, c.images, c.options.DefaultImage)
		}
		id, snapshot, err := c.find(ctx, caller, name)
		if protocol.CodeOf(err) == protocol.CodeImageNotFound && c.mayPull(name) {
			id, err = c.resolveOrPull(ctx, c.shared(caller), name)
		}
		if snapshot != nil {
			image.Login, image.Kernels, image.OfKey = snapshot.Login, snapshot.Kernels, true
		}
		return id, err
	})
	if err != nil {
		return Image{}, nil, err
	}
	return image, func() { c.locks.release(image.ID) }, nil
}

// Retain keeps the image of a live space from removal until release.
func (c *Catalog) Retain(imageID string) (release func()) {
	c.locks.hold(imageID)
	return func() { c.locks.release(imageID) }
}

// DefaultName returns the name of the image that a space gets if it asks for none.
func (c *Catalog) DefaultName() string { return c.options.DefaultImage }

// DefaultID returns that image's id, or says why no space could start from it.
func (c *Catalog) DefaultID(ctx context.Context) (string, error) {
	id, err := c.images.Resolve(ctx, c.options.DefaultImage)
	if err == nil && c.locks.isRemoving(id) {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "the default image is being removed")
	}
	return id, err
}

// IsStandard reports whether a name, or the default if it is empty, is that of the standard image.
func (c *Catalog) IsStandard(name string) bool {
	return strings.TrimSuffix(cmp.Or(name, c.options.DefaultImage), ":latest") == sandbox.StandardImage
}

// List returns the snapshots that the caller sees, newest first, and then the shared images.
func (c *Catalog) List(ctx context.Context, caller auth.Caller) ([]protocol.Image, error) {
	snapshots, err := c.snapshots(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := c.shared(caller).List(ctx)
	if err != nil {
		return nil, err
	}
	images := []protocol.Image{}
	for _, snapshot := range snapshots {
		if caller.Sees(snapshot.KeyID) {
			images = append(images, snapshot.Image())
		}
	}
	for _, image := range shared {
		images = append(images, protocol.Image{
			Name: image.Name, Kind: protocol.KindImage, Size: image.Size, CreatedAt: image.CreatedAt.UTC(),
		})
	}
	return images, nil
}

// shared returns the shared images that a caller may use. An engine or a
// cluster has others beside the operator's, and those are for admins alone.
func (c *Catalog) shared(caller auth.Caller) sandbox.Catalog {
	if caller.Admin {
		return c.images
	}
	return c.images.Provided(c.options.DefaultImage)
}

// find returns the id of the caller's snapshot, with its record, or else
// that of a shared image. An admin reaches another key's snapshot only as
// NAME@KEY_ID, so that no key can plant one under a name that the admin will use.
func (c *Catalog) find(ctx context.Context, caller auth.Caller, name string) (string, *store.Snapshot, error) {
	bare, keyID, qualified := strings.Cut(name, "@")
	if !qualified {
		keyID = caller.KeyID
	}
	if caller.Sees(keyID) && !strings.HasPrefix(name, stepPrefix) {
		snapshot, err := c.namedSnapshot(ctx, keyID, bare)
		if untagged, ok := strings.CutSuffix(bare, defaultTag); ok && errors.Is(err, store.ErrNotFound) {
			if built, _ := c.namedSnapshot(ctx, keyID, untagged); built.Kind == store.BuiltImage {
				snapshot, err = built, nil
			}
		}
		switch {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return "", nil, err
		case snapshot.Backend != c.options.Backend.Traits().Backend:
			return "", nil, protocol.Errorf(protocol.CodeConflict,
				"snapshot %q was made on another backend; it needs --backend %s", name, snapshot.Backend)
		default:
			return snapshot.ImageID, &snapshot, nil
		}
	}
	id, err := c.shared(caller).Resolve(ctx, name)
	if caller.Admin && protocol.CodeOf(err) == protocol.CodeImageNotFound {
		others, _ := c.snapshots(ctx) // only for a hint
		if i := slices.IndexFunc(others, func(other store.Snapshot) bool { return other.Name == name }); i >= 0 {
			err = protocol.Errorf(protocol.CodeImageNotFound,
				"image %q not found; for another key's snapshot of that name, write %s@%s", name, name, others[i].KeyID)
		}
	}
	return id, nil, err
}

func (c *Catalog) snapshots(ctx context.Context) ([]store.Snapshot, error) {
	switch {
	case c.store != nil:
		return c.store.Snapshots(ctx)
	case c.options.Snapshots != nil:
		return c.options.Snapshots()
	}
	return nil, nil
}

func (c *Catalog) namedSnapshot(ctx context.Context, keyID, name string) (store.Snapshot, error) {
	if c.store != nil {
		return c.store.NamedSnapshot(ctx, keyID, name)
	}
	snapshots, err := c.snapshots(ctx)
	for _, snapshot := range snapshots {
		if snapshot.KeyID == keyID && snapshot.Name == name {
			return snapshot, nil
		}
	}
	return store.Snapshot{}, cmp.Or(err, store.ErrNotFound)
}

package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// MaxCachedSteps is how many steps each key's cache holds. The least recently used go first.
	MaxCachedSteps = 128
	// stepPrefix begins the name of a cached step, and can begin no name that a caller gives.
	stepPrefix = "#"
	defaultTag = ":latest"
)

// A Build is one build's use of the catalog, and keeps the images that it has met until Close.
// Each step is a snapshot named for its cache key, and the result is a second record of the last step's image.
type Build struct {
	catalog *Catalog
	caller  auth.Caller
	name    string
	pins    []store.Snapshot
	// reused holds the records of the steps that came from the cache.
	reused []string
}

// NewBuild refuses a build whose result could not have that name.
func (c *Catalog) NewBuild(ctx context.Context, caller auth.Caller, name string) (*Build, error) {
	if traits := c.options.Backend.Traits(); traits.NoSnapshots {
		return nil, protocol.Errorf(protocol.CodeNotSupported,
			"the %s backend builds no images; build it elsewhere, push it to a registry, and name it", traits.Backend)
	}
	name = strings.TrimSuffix(name, defaultTag)
	if old, err := c.store.NamedSnapshot(ctx, caller.KeyID, name); err != nil || old.Kind != store.BuiltImage {
		if err := c.CheckName(ctx, caller, name); err != nil {
			return nil, err
		}
	}
	return &Build{catalog: c, caller: caller, name: name}, nil
}

// Base finds an image as Hold does, and returns it with the settings of the OCI image that it stands on.
func (b *Build) Base(ctx context.Context, name string) (Image, sandbox.ImageConfig, error) {
	image, release, err := b.catalog.Hold(ctx, b.caller, name)
	if err != nil {
		return Image{}, sandbox.ImageConfig{}, err
	}
	defer release()
	if image.OfKey {
		if err := b.pin(ctx, image.ID); err != nil {
			return Image{}, sandbox.ImageConfig{}, err
		}
	}
	config, err := b.catalog.images.Config(ctx, image.ID)
	return image, config, err
}

// pin keeps an image from Release. It is a record, since a local command and a server share a cache.
func (b *Build) pin(ctx context.Context, imageID string) error {
	pin := b.catalog.newRecord(b.caller, "", store.BuildPin, store.Login{})
	pin.ImageID = imageID
	b.pins = append(b.pins, pin) // a write that seems to fail may have happened
	return b.catalog.store.CreateSnapshot(ctx, pin, 0)
}

// Cached returns the id of the image that a step made before, or "".
func (b *Build) Cached(ctx context.Context, key string) (string, error) {
	c := b.catalog
	step, err := c.store.NamedSnapshot(ctx, b.caller.KeyID, stepPrefix+key)
	if err == nil {
		err = b.pin(ctx, step.ImageID)
	}
	if err == nil { // whoever takes the step's name away after this look sees the pin
		var again store.Snapshot
		if again, err = c.store.NamedSnapshot(ctx, b.caller.KeyID, stepPrefix+key); err == nil && again.ID != step.ID {
			err = store.ErrNotFound
		}
	}
	if err == nil {
		_, err = c.images.Config(ctx, step.ImageID) // it may be on another machine, or have been removed by hand
	}
	if errors.Is(err, store.ErrNotFound) || protocol.CodeOf(err) == protocol.CodeImageNotFound {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	b.reused = append(b.reused, step.ID)
	return step.ImageID, nil
}

// Save caches the image that take makes under the id that it is given, and returns that id.
func (b *Build) Save(ctx context.Context, key string, take func(string) (sandbox.Image, error)) (string, error) {
	step := b.catalog.newRecord(b.caller, stepPrefix+key, store.CachedStep, store.Login{})
	if err := b.pin(ctx, step.ImageID); err != nil {
		return "", err
	}
	made, err := b.catalog.record(ctx, step, 0, take)
	return made.ImageID, err
}

// Finish gives the build's name to an image from Base, Cached or Save, in place of any earlier build's.
func (b *Build) Finish(ctx context.Context, imageID string, login store.Login) (protocol.Image, error) {
	c := b.catalog
	records, err := c.store.SnapshotsOfImage(ctx, imageID)
	if err != nil {
		return protocol.Image{}, err
	}
	built := c.newRecord(b.caller, b.name, store.BuiltImage, login)
	built.ImageID = imageID
	for _, record := range records {
		built.Size = max(built.Size, record.Size)
	}
	limit := c.limit(b.caller)
	return built.Image(), explainRecord(c.store.CreateSnapshot(ctx, built, limit), b.name, limit)
}

// Close trims the key's cache, and frees the images that the build has replaced. The next one retries a failure.
func (b *Build) Close() {
	c, ctx := b.catalog, context.Background()
	var pins, unpinned []string
	for _, pin := range b.pins {
		pins, unpinned = append(pins, pin.ID), append(unpinned, pin.ImageID)
	}
	err := c.store.EndBuild(ctx, pins, b.reused)
	if err == nil {
		_, err = c.trimCache(ctx, MaxCachedSteps, func(keyID string) bool { return keyID == b.caller.KeyID }, unpinned)
	}
	if err != nil {
		c.options.Log.Error("cannot clean up after a build", "error", err)
	}
}

// ClearCache drops the caller's cached steps, or every key's for an admin, and returns how many there were.
func (c *Catalog) ClearCache(ctx context.Context, caller auth.Caller) (int, error) {
	done, err := c.options.Spaces.Admit()
	if err != nil {
		return 0, err
	}
	defer done()
	return c.trimCache(ctx, 0, caller.Sees, nil)
}

// trimCache drops all but the newest steps of some keys. It then releases those, the other nameless images
// that builds made, and the nameless snapshots among unpinned.
func (c *Catalog) trimCache(
	ctx context.Context, keep int, ofKey func(keyID string) bool, unpinned []string,
) (dropped int, err error) {
	records, err := c.store.AllSnapshots(ctx)
	if err != nil {
		return 0, err
	}
	for _, record := range records {
		if !ofKey(record.KeyID) || record.Backend != c.options.Backend.Traits().Backend {
			continue
		}
		if record.Kind == store.CachedStep && record.Name != "" {
			if keep > 0 {
				keep--
				continue
			}
			if err := c.store.UnnameSnapshot(ctx, record.ID, c.options.OwnerID); err != nil {
				return dropped, err
			}
			record.Name = ""
			dropped++
		}
		if record.Name == "" && (record.Kind != store.OfSpace || slices.Contains(unpinned, record.ImageID)) {
			c.Release(record.ImageID)
		}
	}
	return dropped, nil
}

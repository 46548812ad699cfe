package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// CheckName refuses a named snapshot before any work has gone into it.
func (c *Catalog) CheckName(ctx context.Context, caller auth.Caller, name string) error {
	if traits := c.options.Backend.Traits(); traits.NoSnapshots {
		return protocol.Errorf(protocol.CodeNotSupported,
			"the %s backend makes no snapshots; copy the workspace out as a tar archive instead", traits.Backend)
	}
	reserved := []string{c.options.DefaultImage, sandbox.HostImage, sandbox.StandardImage, sandbox.DesktopImage}
	var err error
	if !slices.Contains(reserved, name) { // on Docker, a look for the standard image builds it
		_, err = c.shared(caller).Resolve(ctx, name)
	}
	if err == nil {
		return protocol.Errorf(protocol.CodeConflict,
			"%q is the name of a shared image; choose another", name)
	}
	if code := protocol.CodeOf(err); code != protocol.CodeImageNotFound && code != protocol.CodeValidation {
		return err
	}
	if _, err := c.store.NamedSnapshot(ctx, caller.KeyID, name); !errors.Is(err, store.ErrNotFound) {
		return cmp.Or(err, nameTaken(name))
	}
	count, err := c.store.CountSnapshots(ctx, caller.KeyID)
	if limit := c.limit(caller); err == nil && limit > 0 && count >= limit {
		return tooMany(limit)
	}
	return err
}

// Snapshot records the image that take makes under the id that it is given, or leaves none.
// With no name the snapshot is a fork's, and lasts until Release finds no space on it.
func (c *Catalog) Snapshot(
	ctx context.Context, caller auth.Caller, name string, login store.Login, kernels []store.Kernel,
	take func(imageID string) (sandbox.Image, error),
) (store.Snapshot, error) {
	made := c.newRecord(caller, name, store.OfSpace, login)
	made.Kernels = kernels
	return c.record(ctx, made, c.limit(caller), take)
}

func (c *Catalog) newRecord(
	caller auth.Caller, name string, kind store.SnapshotKind, login store.Login,
) store.Snapshot {
	return store.Snapshot{
		ID: store.NewID("snp_"), ImageID: sandbox.NewSnapshotID(), KeyID: caller.KeyID, Name: name, Kind: kind,
		Login: login, Backend: c.options.Backend.Traits().Backend, OwnerID: c.options.OwnerID, CreatedAt: store.Now(),
	}
}

func (c *Catalog) record(
	ctx context.Context, made store.Snapshot, limit int, take func(imageID string) (sandbox.Image, error),
) (store.Snapshot, error) {
	// This record has no name, so after a crash Sweep removes the image.
	pending := made
	pending.ID, pending.Name = store.NewID("snp_"), ""
	finishing := context.WithoutCancel(ctx)
	defer func() { _ = c.store.DeleteSnapshot(finishing, pending.ID) }() // or it goes with the image
	if err := c.store.CreateSnapshot(ctx, pending, 0); err != nil {
		return store.Snapshot{}, err
	}
	image, err := take(pending.ImageID)
	if err != nil {
		return store.Snapshot{}, err
	}
	made.Size, made.CreatedAt = image.Size, store.Now()
	err = explainRecord(c.store.CreateSnapshot(finishing, made, limit), made.Name, limit)
	if err == nil {
		return made, nil
	}
	// A write that seemed to fail may have happened.
	records, _ := c.store.SnapshotsOfImage(finishing, made.ImageID)
	if !slices.ContainsFunc(records, func(record store.Snapshot) bool { return record.ID == made.ID }) {
		err = errors.Join(err, c.images.RemoveSnapshot(finishing, made.ImageID))
	}
	return store.Snapshot{}, err
}

// explainRecord rewords the store's refusal of a record. Others may have come first since CheckName.
func explainRecord(err error, name string, limit int) error {
	switch {
	case errors.Is(err, store.ErrExists):
		return nameTaken(name)
	case errors.Is(err, store.ErrTooMany):
		return tooMany(limit)
	}
	return err
}

// limit is zero for none.
func (c *Catalog) limit(caller auth.Caller) int {
	if caller.Admin {
		return 0
	}
	return c.options.MaxSnapshots
}

func tooMany(limit int) error {
	return protocol.Errorf(protocol.CodeAtCapacity,
		"this key has reached the limit of %d snapshots (--max-snapshots); remove one first", limit)
}

func nameTaken(name string) error {
	return protocol.Errorf(protocol.CodeConflict,
		"a snapshot named %q exists; choose another name, or remove that one first", name)
}

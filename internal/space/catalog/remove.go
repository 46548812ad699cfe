package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// commitTime is far longer than a Docker engine goes on with a snapshot whose caller has died.
const commitTime = time.Hour

// Remove deletes what a name stands for when the caller creates a space.
// Only an admin deletes a shared image, and nobody one that a live space uses.
func (c *Catalog) Remove(ctx context.Context, caller auth.Caller, name string) error {
	if name == "" {
		return protocol.Invalid("name", "is required")
	}
	if err := (protocol.SpaceOptions{Image: name}).Validate(); err != nil {
		return err
	}
	done, err := c.options.Spaces.Admit()
	if err != nil {
		return err
	}
	defer done()
	var snapshot *store.Snapshot
	id, err := c.locks.beginRemoval(func() (id string, err error) {
		id, snapshot, err = c.find(ctx, caller, name)
		switch {
		case err != nil:
		case snapshot == nil && !caller.Admin:
			err = protocol.Errorf(protocol.CodeForbidden,
				"image %q is shared by all keys, so only an admin key can remove it", name)
		case snapshot != nil && c.options.Store == nil && snapshot.OwnerID != c.options.OwnerID:
			err = protocol.Errorf(protocol.CodeConflict,
				"snapshot %q is in the server's database; remove it through the server", name)
		}
		return id, err
	})
	if err != nil {
		return err
	}
	defer c.locks.endRemoval(id)
	c.locks.awaitHolders(id) // the spaces that were starting are now live
	if spaceID, keyID := c.options.Spaces.SpaceOn(id); spaceID != "" {
		user := "another key's space"
		if caller.Sees(keyID) {
			user = "space " + spaceID
		}
		return protocol.Errorf(protocol.CodeConflict, "image %q is in use by %s; destroy that first", name, user)
	}
	c.locks.awaitHolders(id) // a one-shot may have ended just now
	c.options.Spaces.DropPooled(id)
	if snapshot == nil {
		return c.removeShared(ctx, name)
	}
	if err := c.store.UnnameSnapshot(ctx, snapshot.ID, c.options.OwnerID); err != nil {
		return err
	}
	c.Release(id)
	return nil
}

// removeShared clears every key's cache of steps if the backend refuses, since those may stand on the image.
func (c *Catalog) removeShared(ctx context.Context, name string) error {
	err := c.images.Remove(ctx, name)
	if protocol.CodeOf(err) == protocol.CodeConflict && c.store != nil && name != sandbox.HostImage {
		if _, err := c.trimCache(ctx, 0, func(string) bool { return true }, nil); err != nil {
			return err
		}
		err = c.images.Remove(ctx, name)
	}
	return c.nameSnapshotsIn(ctx, err)
}

// nameSnapshotsIn rewords a backend's refusal, which knows snapshots only by ids that no user sees.
func (c *Catalog) nameSnapshotsIn(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != protocol.CodeConflict {
		return err
	}
	snapshots, _ := c.snapshots(ctx) // the refusal stands without their names
	message := refusal.Message
	for _, snapshot := range snapshots {
		message = strings.ReplaceAll(message, snapshot.ImageID, fmt.Sprintf("snapshot %q", snapshot.Name))
	}
	return protocol.Errorf(refusal.Code, "%s", message)
}

// Release removes an image if it is a snapshot that has no name and no live space. The next Sweep retries a failure.
func (c *Catalog) Release(imageID string) {
	if err := c.release(context.Background(), imageID); err != nil {
		c.options.Log.Error("cannot release a snapshot", "image", imageID, "error", err)
	}
}

func (c *Catalog) release(ctx context.Context, imageID string) error {
	records, err := c.store.SnapshotsOfImage(ctx, imageID)
	if err != nil || len(records) == 0 {
		return err
	}
	if len(records) > 1 { // each build of an image that has not changed leaves one more
		if err := c.store.DeleteSpareSnapshots(ctx, imageID); err != nil {
			return err
		}
	}
	if spaceID, _ := c.options.Spaces.SpaceOn(imageID); spaceID != "" {
		return nil
	}
	if c.options.Store == nil { // the lasting spaces are a server's
		if inUse, err := c.store.HasLiveSpaceOn(ctx, imageID); inUse || err != nil {
			return err
		}
	}
	// An image that is not here may be on another machine, or still in the making. Only its records can find it then.
	mayBeElsewhere := c.options.Shared
	for _, record := range records {
		inUse := record.Kind == store.BuildPin
		if record.OwnerID != c.options.OwnerID {
			inUse = c.options.Spaces.Alive(record.OwnerID)
		}
		if record.Name != "" || inUse || record.Backend != c.options.Backend.Traits().Backend {
			return nil
		}
		mayBeElsewhere = mayBeElsewhere || record.Size == 0 && time.Since(record.CreatedAt) < commitTime
	}
	if mayBeElsewhere {
		if held, err := c.images.Snapshots(ctx); err != nil || !slices.Contains(held, imageID) {
			return err
		}
	}
	if err := c.images.RemoveSnapshot(ctx, imageID); err != nil {
		return err
	}
	for _, record := range records {
		err = errors.Join(err, c.store.DeleteSnapshot(ctx, record.ID))
	}
	return err
}

// Sweep releases the snapshots that dead processes left. Every space that nobody holds must
// be live first. A snapshot without a record may be another database's, so it stays.
func (c *Catalog) Sweep(ctx context.Context) error {
	records, err := c.store.AllSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list snapshots: %w", err)
	}
	for _, record := range records {
		if record.Name == "" {
			c.Release(record.ImageID)
		}
	}
	return nil
}

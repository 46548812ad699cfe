package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// ListImages returns the snapshots that the caller sees, newest first, and then the shared images.
func (s *Service) ListImages(ctx context.Context, caller Caller) ([]protocol.Image, error) {
	snapshots, err := s.snapshots(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := s.catalog(caller).List(ctx)
	if err != nil {
		return nil, err
	}
	images := []protocol.Image{}
	for _, snapshot := range snapshots {
		if caller.sees(snapshot.KeyID) {
			images = append(images, snapshot.Image())
		}
	}
	for _, image := range shared {
		images = append(images, protocol.Image{Name: image.Name, Kind: protocol.KindImage, Size: image.Size, CreatedAt: image.CreatedAt.UTC()})
	}
	return images, nil
}

// RemoveImage deletes what a name stands for when the caller creates a space.
// Only an admin deletes a shared image, and nobody one that a live space uses.
func (s *Service) RemoveImage(ctx context.Context, caller Caller, name string) error {
	if name == "" {
		return protocol.Invalid("name", "is required")
	}
	if err := (protocol.SpaceOptions{Image: name}).Validate(); err != nil {
		return err
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.work.Done()
	var snapshot *store.Snapshot
	id, err := s.images.beginRemoval(func() (id string, err error) {
		switch id, snapshot, err = s.findImage(ctx, caller, name); {
		case err != nil:
		case snapshot == nil && !caller.Admin:
			err = protocol.Errorf(protocol.CodeForbidden, "image %q is shared by all keys, so only an admin key can remove it", name)
		case snapshot != nil && s.store == nil:
			err = protocol.Errorf(protocol.CodeConflict, "snapshot %q is in the server's database; remove it through the server", name)
		}
		return id, err
	})
	if err != nil {
		return err
	}
	defer s.images.endRemoval(id)
	s.images.awaitHolders(id) // the spaces that were starting are now live
	if sp := s.spaceOn(id); sp != nil {
		user := "another key's space"
		if caller.sees(sp.keyID) {
			user = "space " + sp.id
		}
		return protocol.Errorf(protocol.CodeConflict, "image %q is in use by %s; destroy that first", name, user)
	}
	s.images.awaitHolders(id) // a one-shot may have ended just now
	s.pool.drop(id)
	if snapshot == nil {
		return s.nameSnapshotsIn(ctx, s.backend.Images().Remove(ctx, name))
	}
	if err := s.store.UnnameSnapshot(ctx, snapshot.ID, s.options.Owner.ID); err != nil {
		return err
	}
	s.releaseSnapshot(id)
	return nil
}

// nameSnapshotsIn rewords a backend's refusal, which knows snapshots only by ids that no user sees.
func (s *Service) nameSnapshotsIn(ctx context.Context, err error) error {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != protocol.CodeConflict {
		return err
	}
	snapshots, _ := s.snapshots(ctx) // the refusal stands without their names
	message := refusal.Message
	for _, snapshot := range snapshots {
		message = strings.ReplaceAll(message, snapshot.ImageID, fmt.Sprintf("snapshot %q", snapshot.Name))
	}
	return protocol.Errorf(refusal.Code, "%s", message)
}

// spaceOn returns a live space that stands on an image, or nil.
func (s *Service) spaceOn(imageID string) *space {
	for _, sp := range s.liveSpaces() {
		if sp.record.Load().ImageID == imageID {
			return sp
		}
	}
	return nil
}

// IsStandardImage reports whether a name, or the default if it is empty, is that of the standard image.
func (s *Service) IsStandardImage(name string) bool {
	return strings.TrimSuffix(cmp.Or(name, s.options.DefaultImage), ":latest") == sandbox.StandardImage
}

// CheckDefaultImage says why no space could start from the default image, if none could.
func (s *Service) CheckDefaultImage(ctx context.Context) error {
	_, err := s.resolveDefault(ctx)
	return err
}

// resolveDefault finds no snapshot: the default is the operator's choice for every key.
func (s *Service) resolveDefault(ctx context.Context) (string, error) {
	return s.backend.Images().Resolve(ctx, s.options.DefaultImage)
}

// pinImage completes a record with the image that its name stands for now, and with that image's user.
func (s *Service) pinImage(ctx context.Context, caller Caller, record *store.Space) (err error) {
	var snapshot *store.Snapshot
	if record.Image == "" {
		record.Image = s.options.DefaultImage
		record.ImageID, err = s.resolveDefault(ctx)
	} else {
		record.ImageID, snapshot, err = s.findImage(ctx, caller, record.Image)
	}
	if snapshot != nil {
		record.User = cmp.Or(record.User, snapshot.User)
	}
	record.User = cmp.Or(record.User, protocol.UserAgent)
	return err
}

// findImage returns the id of the caller's snapshot, with its record, or else
// that of a shared image. An admin reaches another key's snapshot only as
// NAME@KEY_ID, so that no key can plant one under a name that the admin will use.
func (s *Service) findImage(ctx context.Context, caller Caller, name string) (string, *store.Snapshot, error) {
	bare, keyID, qualified := strings.Cut(name, "@")
	if !qualified {
		keyID = caller.KeyID
	}
	if caller.sees(keyID) {
		switch snapshot, err := s.namedSnapshot(ctx, keyID, bare); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return "", nil, err
		case snapshot.Backend != s.backend.Traits().Backend:
			return "", nil, protocol.Errorf(protocol.CodeConflict, "snapshot %q was made on another backend; it needs --backend %s", name, snapshot.Backend)
		default:
			return snapshot.ImageID, &snapshot, nil
		}
	}
	id, err := s.catalog(caller).Resolve(ctx, name)
	if caller.Admin && protocol.CodeOf(err) == protocol.CodeImageNotFound {
		others, _ := s.snapshots(ctx) // only for a hint
		if i := slices.IndexFunc(others, func(other store.Snapshot) bool { return other.Name == name }); i >= 0 {
			err = protocol.Errorf(protocol.CodeImageNotFound, "image %q not found; for another key's snapshot of that name, write %s@%s", name, name, others[i].KeyID)
		}
	}
	return id, nil, err
}

func (s *Service) snapshots(ctx context.Context) ([]store.Snapshot, error) {
	switch {
	case s.store != nil:
		return s.store.Snapshots(ctx)
	case s.options.Snapshots != nil:
		return s.options.Snapshots()
	}
	return nil, nil
}

func (s *Service) namedSnapshot(ctx context.Context, keyID, name string) (store.Snapshot, error) {
	if s.store != nil {
		return s.store.NamedSnapshot(ctx, keyID, name)
	}
	snapshots, err := s.snapshots(ctx)
	for _, snapshot := range snapshots {
		if snapshot.KeyID == keyID && snapshot.Name == name {
			return snapshot, nil
		}
	}
	return store.Snapshot{}, cmp.Or(err, store.ErrNotFound)
}

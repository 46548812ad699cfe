package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// ErrExists means that a record has that name already.
var ErrExists = errors.New("exists")

// ErrTooMany means that a record would exceed a limit.
var ErrTooMany = errors.New("too many")

// A SnapshotKind says what made a snapshot.
type SnapshotKind string

// The kinds of snapshot.
const (
	OfSpace    SnapshotKind = ""
	BuiltImage SnapshotKind = "image"
	// CachedStep is one that callers never see, and that counts towards no limit of theirs.
	CachedStep SnapshotKind = "step"
	// BuildPin is a nameless record by which a build in progress keeps an image, for as long as its owner lives.
	BuildPin SnapshotKind = "pin"
)

// A Snapshot is what is recorded of an image that was made from a space.
type Snapshot struct {
	ID, KeyID string
	// Name is unique among its key's. It is empty for a snapshot that lasts
	// only as long as a space uses it.
	Name string
	Kind SnapshotKind
	// Backend holds the files, under ImageID.
	Backend, ImageID string
	// Login is that of the space that it was made from.
	Login
	// Kernels had state in that space, which a snapshot does not hold.
	Kernels []Kernel
	Size    int64
	// OwnerID names the process that made it, or that took its name away.
	OwnerID   string
	CreatedAt time.Time
}

// Image returns the snapshot as callers see it.
func (s Snapshot) Image() protocol.Image {
	kind := protocol.KindSnapshot
	if s.Kind == BuiltImage {
		kind = protocol.KindImage
	}
	return protocol.Image{Name: s.Name, Kind: kind, KeyID: s.KeyID, Size: s.Size, CreatedAt: s.CreatedAt}
}

// CreateSnapshot records a snapshot. If it has a name, the error is ErrExists
// if its key has one of that name, or ErrTooMany if it has limit named ones. A
// limit of zero is none. What a build made takes the name from an earlier one of its kind.
func (s *Store) CreateSnapshot(ctx context.Context, snapshot Snapshot, limit int) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("LockSnapshotsOfKeyOnPostgres", snapshot.KeyID); err != nil {
			return err
		}
		if snapshot.Kind != OfSpace {
			err := exec("UnnameBuiltSnapshot", snapshot.KeyID, snapshot.Name, string(snapshot.Kind))
			if ignoreNotFound(err) != nil {
				return err
			}
		}
		err := exec("CreateSnapshot", snapshot.ID, snapshot.KeyID, snapshot.Name, snapshot.Backend, snapshot.ImageID,
			string(snapshot.User), snapshot.Size, snapshot.OwnerID, snapshot.CreatedAt.UnixMicro(),
			snapshot.Sudo, snapshot.Home, snapshot.Workdir, jsonText{snapshot.ImageEnv}, string(snapshot.Kind),
			jsonText{snapshot.Kernels})
		if errors.Is(err, ErrNotFound) {
			return ErrExists
		}
		if err != nil || limit == 0 || snapshot.Name == "" {
			return err
		}
		if err := exec("DeleteSnapshotOverLimit", snapshot.ID, snapshot.KeyID, limit); err != nil {
			return ignoreNotFound(err)
		}
		return ErrTooMany
	})
}

// UnnameSnapshot frees a snapshot's name, and leaves the rest to an owner to clear up.
func (s *Store) UnnameSnapshot(ctx context.Context, id, ownerID string) error {
	return ignoreNotFound(s.exec(forRemoval(ctx), "UnnameSnapshot", id, ownerID))
}

// EndBuild deletes a build's pins, and makes the steps that it took from the cache the newest.
func (s *Store) EndBuild(ctx context.Context, pinIDs, stepIDs []string) error {
	return s.transact(forRemoval(ctx), func(exec executor) error {
		for _, id := range pinIDs {
			if err := exec("DeleteSnapshot", id); ignoreNotFound(err) != nil {
				return err
			}
		}
		for _, id := range stepIDs {
			if err := exec("TouchSnapshot", id, Now().UnixMicro()); ignoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteSpareSnapshots deletes the nameless records that builds left of an image, if a named one still holds it.
func (s *Store) DeleteSpareSnapshots(ctx context.Context, imageID string) error {
	return ignoreNotFound(s.exec(forRemoval(ctx), "DeleteSpareSnapshots", imageID))
}

// DeleteSnapshot deletes a snapshot's record. It is idempotent.
func (s *Store) DeleteSnapshot(ctx context.Context, id string) error {
	return ignoreNotFound(s.exec(forRemoval(ctx), "DeleteSnapshot", id))
}

// NamedSnapshot returns a key's snapshot, or ErrNotFound.
func (s *Store) NamedSnapshot(ctx context.Context, keyID, name string) (Snapshot, error) {
	return queryOne(ctx, s, scanSnapshot, "NamedSnapshot", keyID, name)
}

// CountSnapshots returns how many named snapshots a key has.
func (s *Store) CountSnapshots(ctx context.Context, keyID string) (int, error) {
	return queryOne(ctx, s, func(r row) (count int, err error) {
		err = r.Scan(&count)
		return count, err
	}, "CountSnapshots", keyID)
}

// Snapshots returns the named snapshots of all keys, newest first, and no cached step.
func (s *Store) Snapshots(ctx context.Context) ([]Snapshot, error) {
	snapshots, err := s.AllSnapshots(ctx)
	return slices.DeleteFunc(snapshots, func(each Snapshot) bool {
		return each.Name == "" || each.Kind == CachedStep
	}), err
}

// AllSnapshots is Snapshots with all the others too.
func (s *Store) AllSnapshots(ctx context.Context) ([]Snapshot, error) {
	return queryAll(ctx, s, scanSnapshot, "ListSnapshots")
}

// SnapshotsOfImage returns the snapshots whose files a backend holds under this id.
func (s *Store) SnapshotsOfImage(ctx context.Context, imageID string) ([]Snapshot, error) {
	return queryAll(ctx, s, scanSnapshot, "SnapshotsOfImage", imageID)
}

func scanSnapshot(r row) (snapshot Snapshot, err error) {
	var created int64
	err = r.Scan(&snapshot.ID, &snapshot.KeyID, &snapshot.Name, &snapshot.Backend, &snapshot.ImageID,
		&snapshot.User, &snapshot.Size, &snapshot.OwnerID, &created,
		&snapshot.Sudo, &snapshot.Home, &snapshot.Workdir, jsonText{&snapshot.ImageEnv}, &snapshot.Kind,
		jsonText{&snapshot.Kernels})
	snapshot.CreatedAt = timeOf(created)
	return snapshot, err
}

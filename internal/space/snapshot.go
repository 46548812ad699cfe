package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Snapshot saves a space's files as an image of the caller's. A paused space stays so.
func (s *Service) Snapshot(ctx context.Context, caller Caller, id string, options protocol.SnapshotOptions) (protocol.Image, error) {
	if err := options.Validate(); err != nil {
		return protocol.Image{}, err
	}
	return withSpace(ctx, s, caller, id, func(sp *space) (protocol.Image, error) {
		if err := s.admitSnapshot(ctx, caller, options.Name); err != nil {
			return protocol.Image{}, err
		}
		snapshot, err := s.capture(ctx, caller, sp, options.Name)
		return snapshot.Image(), err
	})
}

// Fork makes a space of the caller's, with another's files and settings.
func (s *Service) Fork(ctx context.Context, caller Caller, id string, options protocol.ForkOptions) (protocol.Space, error) {
	if err := options.Validate(); err != nil {
		return protocol.Space{}, err
	}
	return withSpace(ctx, s, caller, id, func(source *space) (protocol.Space, error) {
		source.mu.Lock()
		record, rules := *source.record.Load(), source.policy()
		source.mu.Unlock()
		record.KeyID, record.Name, record.Description = caller.KeyID, options.Name, cmp.Or(options.Description, record.Description)
		record.Metadata = merge(record.Metadata, options.Metadata)
		env := make(map[string]string)
		maps.Copy(env, record.Env)
		maps.Copy(env, options.Env)
		record.Env = env
		if err := (protocol.SpaceOptions{Env: env, Metadata: record.Metadata}).Validate(); err != nil {
			return protocol.Space{}, err
		}
		var snapshot store.Snapshot
		fork, err := s.establish(ctx, &record, rules, lasting, lifetime(options.TTLSeconds), func(spec sandbox.Spec) (_ unused, err error) {
			if snapshot, err = s.capture(ctx, caller, source, ""); err != nil {
				return unused{}, err
			}
			record.ImageID, spec.Image = snapshot.ImageID, snapshot.ImageID
			return s.pool.start(ctx, spec) // not take: no other space will want this image
		})
		if err != nil {
			s.releaseSnapshot(snapshot.ImageID)
			return protocol.Space{}, err
		}
		return fork.view(), nil
	})
}

// withSpace calls use with a recorded space of the caller's, as work that Close waits for.
func withSpace[T any](ctx context.Context, s *Service, caller Caller, id string, use func(*space) (T, error)) (none T, err error) {
	if err := s.begin(); err != nil {
		return none, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return none, err
	}
	if sp.kind != lasting {
		return none, protocol.Errorf(protocol.CodeConflict, "space %s is temporary, so nothing of it can be kept; create a space for that", id)
	}
	return use(sp)
}

// admitSnapshot refuses a snapshot before any work has gone into it.
func (s *Service) admitSnapshot(ctx context.Context, caller Caller, name string) error {
	_, err := s.backend.Images().Resolve(ctx, name)
	if err == nil || slices.Contains([]string{s.options.DefaultImage, sandbox.HostImage, sandbox.StandardImage, sandbox.DesktopImage}, name) {
		return protocol.Errorf(protocol.CodeConflict, "%q is the name of a shared image; choose another for the snapshot", name)
	}
	if !hasCode(err, protocol.CodeImageNotFound) && !hasCode(err, protocol.CodeValidation) {
		return err
	}
	return s.checkRoomFor(ctx, caller, name)
}

func (s *Service) checkRoomFor(ctx context.Context, caller Caller, name string) error {
	if name == "" {
		return nil // forks are bounded as spaces are
	}
	if _, err := s.store.NamedSnapshot(ctx, caller.KeyID, name); !errors.Is(err, store.ErrNotFound) {
		return cmp.Or(err, nameTaken(name))
	}
	count, err := s.store.CountSnapshots(ctx, caller.KeyID)
	if limit := s.options.MaxSnapshots; err == nil && !caller.Admin && limit > 0 && count >= limit {
		return protocol.Errorf(protocol.CodeAtCapacity, "this key has reached the limit of %d snapshots (--max-snapshots); remove one first", limit)
	}
	return err
}

func nameTaken(name string) error {
	return protocol.Errorf(protocol.CodeConflict, "a snapshot named %q exists; choose another name, or remove that one first", name)
}

// capture takes and records a snapshot, or leaves none.
func (s *Service) capture(ctx context.Context, caller Caller, sp *space, name string) (store.Snapshot, error) {
	image, err := sp.snapshot(ctx)
	if err != nil {
		return store.Snapshot{}, err
	}
	snapshot := store.Snapshot{
		ID: store.NewID("snp_"), KeyID: caller.KeyID, Name: name, Backend: s.backend.Traits().Backend, ImageID: image.ID,
		User: sp.record.Load().User, Size: image.Size, OwnerID: s.options.Owner.ID, CreatedAt: store.Now(),
	}
	ctx = context.WithoutCancel(ctx)
	s.namingMu.Lock()
	defer s.namingMu.Unlock()
	if err = s.checkRoomFor(ctx, caller, name); err == nil { // again, since others may have come first
		err = s.store.CreateSnapshot(ctx, snapshot)
	}
	if errors.Is(err, store.ErrExists) {
		err = nameTaken(name)
	}
	if err != nil {
		if others, _ := s.store.SnapshotsOfImage(ctx, image.ID); len(others) == 0 {
			err = errors.Join(err, s.backend.Images().RemoveSnapshot(ctx, image.ID))
		}
		return store.Snapshot{}, err
	}
	return snapshot, nil
}

// snapshot holds the lock throughout, so that the files are not removed from under it.
func (sp *space) snapshot(ctx context.Context) (sandbox.Image, error) {
	defer sp.use()()
	sp.mu.Lock()
	defer sp.mu.Unlock()
	paused := sp.sandbox == nil
	if err := sp.wakeLocked(ctx); err != nil {
		return sandbox.Image{}, err
	}
	if paused {
		defer func() { _ = sp.stopLocked() }() // if this fails the space is merely awake
	}
	ctx, cancel := sp.within(ctx)
	defer cancel(nil)
	image, err := sp.sandbox.Snapshot(ctx)
	if err != nil {
		return sandbox.Image{}, sp.explain(orCause(ctx, err))
	}
	return image, nil
}

// releaseSnapshot lets go of an image if it is a snapshot that has no name and
// no live space. The next start retries a failure.
func (s *Service) releaseSnapshot(imageID string) {
	if err := s.tryRelease(context.Background(), imageID); err != nil {
		s.log.Error("cannot release a snapshot", "image", imageID, "error", err)
	}
}

func (s *Service) tryRelease(ctx context.Context, imageID string) error {
	records, err := s.store.SnapshotsOfImage(ctx, imageID)
	if err != nil || len(records) == 0 || s.spaceOn(imageID) != nil {
		return err
	}
	// A backend may give equal snapshots one id.
	for _, record := range records {
		elsewhere := record.OwnerID != s.options.Owner.ID && s.options.Dir.Alive(record.OwnerID)
		if record.Name != "" || elsewhere || record.Backend != s.backend.Traits().Backend {
			return nil
		}
	}
	if err := s.backend.Images().RemoveSnapshot(ctx, imageID); err != nil {
		return err
	}
	for _, record := range records {
		err = errors.Join(err, s.store.DeleteSnapshot(ctx, record.ID))
	}
	return err
}

// sweepSnapshots releases what dead processes left. A snapshot without a
// record may be another database's, so it stays.
func (s *Service) sweepSnapshots(ctx context.Context) error {
	records, err := s.store.AllSnapshots(ctx)
	if err != nil {
		return fmt.Errorf("list snapshots: %w", err)
	}
	for _, record := range records {
		if record.Name == "" {
			s.releaseSnapshot(record.ImageID)
		}
	}
	return nil
}

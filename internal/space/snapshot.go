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
		record.Metadata, record.Sliding = merge(record.Metadata, options.Metadata), options.TTLSeconds == nil
		env := make(map[string]string)
		maps.Copy(env, record.Env)
		maps.Copy(env, options.Env)
		record.Env = env
		if err := (protocol.SpaceOptions{Env: env, Metadata: record.Metadata}).Validate(); err != nil {
			return protocol.Space{}, err
		}
		var snapshot store.Snapshot
		fork, err := s.establish(ctx, caller, &record, rules, lasting, s.lifetime(options.TTLSeconds), func(spec sandbox.Spec) (_ unused, err error) {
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
	if traits := s.backend.Traits(); traits.NoSnapshots {
		return protocol.Errorf(protocol.CodeNotSupported, "the %s backend makes no snapshots; copy the workspace out as a tar archive instead", traits.Backend)
	}
	_, err := s.catalog(caller).Resolve(ctx, name)
	if err == nil || slices.Contains([]string{s.options.DefaultImage, sandbox.HostImage, sandbox.StandardImage, sandbox.DesktopImage}, name) {
		return protocol.Errorf(protocol.CodeConflict, "%q is the name of a shared image; choose another for the snapshot", name)
	}
	if protocol.CodeOf(err) != protocol.CodeImageNotFound && protocol.CodeOf(err) != protocol.CodeValidation {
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
	if limit := s.snapshotLimit(caller); err == nil && limit > 0 && count >= limit {
		return tooManySnapshots(limit)
	}
	return err
}

// snapshotLimit is zero for none.
func (s *Service) snapshotLimit(caller Caller) int {
	if caller.Admin {
		return 0
	}
	return s.options.MaxSnapshots
}

func tooManySnapshots(limit int) error {
	return protocol.Errorf(protocol.CodeAtCapacity, "this key has reached the limit of %d snapshots (--max-snapshots); remove one first", limit)
}

func nameTaken(name string) error {
	return protocol.Errorf(protocol.CodeConflict, "a snapshot named %q exists; choose another name, or remove that one first", name)
}

// capture takes and records a snapshot, or leaves none.
func (s *Service) capture(ctx context.Context, caller Caller, sp *space, name string) (store.Snapshot, error) {
	// With no name, this has the next start remove the image if a crash comes before its own record.
	reminder := store.Snapshot{
		ID: store.NewID("snp_"), KeyID: caller.KeyID, Backend: s.backend.Traits().Backend,
		User: sp.record.Load().User, OwnerID: s.options.Owner.ID, CreatedAt: store.Now(),
	}
	defer func() {
		if reminder.ImageID != "" {
			_ = s.store.DeleteSnapshot(context.WithoutCancel(ctx), reminder.ID) // or it goes with the image
		}
	}()
	image, err := sp.snapshot(ctx, func(imageID string) error {
		reminder.ImageID = imageID
		return s.store.CreateSnapshot(ctx, reminder, 0)
	})
	if err != nil {
		return store.Snapshot{}, err
	}
	snapshot := reminder
	snapshot.ID, snapshot.Name, snapshot.ImageID, snapshot.Size, snapshot.CreatedAt = store.NewID("snp_"), name, image.ID, image.Size, store.Now()
	ctx = context.WithoutCancel(ctx)
	switch err = s.store.CreateSnapshot(ctx, snapshot, s.snapshotLimit(caller)); { // others may have come first
	case errors.Is(err, store.ErrExists):
		err = nameTaken(name)
	case errors.Is(err, store.ErrTooMany):
		err = tooManySnapshots(s.snapshotLimit(caller))
	}
	if err != nil {
		records, _ := s.store.SnapshotsOfImage(ctx, image.ID)
		if !slices.ContainsFunc(records, func(other store.Snapshot) bool { return other.ID != reminder.ID }) {
			err = errors.Join(err, s.backend.Images().RemoveSnapshot(ctx, image.ID))
		}
		return store.Snapshot{}, err
	}
	return snapshot, nil
}

// snapshot holds the lock throughout, so that the files are not removed from under it.
// It first gives foretell the image's id, where the backend knows that.
func (sp *space) snapshot(ctx context.Context, foretell func(imageID string) error) (sandbox.Image, error) {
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
	ctx, done := sp.yieldingLocked(ctx)
	defer done()
	id := sandbox.NewSnapshotID()
	if err := foretell(id); err != nil {
		return sandbox.Image{}, err
	}
	image, err := sp.sandbox.Snapshot(ctx, id)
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
		elsewhere := record.OwnerID != s.options.Owner.ID && s.ownerAlive(record.OwnerID)
		if record.Name != "" || elsewhere || record.Backend != s.backend.Traits().Backend {
			return nil
		}
	}
	if s.member != nil { // another machine may have it, and needs the records to find it
		if held, err := s.backend.Images().Snapshots(ctx); err != nil || !slices.Contains(held, imageID) {
			return err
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

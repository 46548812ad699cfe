package space

import (
	"cmp"
	"context"
	"maps"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/pool"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Snapshot saves the space's files as an image of the caller's. A paused or frozen space stays so.
func (h Space) Snapshot(ctx context.Context, options protocol.SnapshotOptions) (protocol.Image, error) {
	if err := options.Validate(); err != nil {
		return protocol.Image{}, err
	}
	done, err := h.admitLasting()
	if err != nil {
		return protocol.Image{}, err
	}
	defer done()
	if err := h.service.images.CheckName(ctx, h.caller, options.Name); err != nil {
		return protocol.Image{}, err
	}
	snapshot, err := h.takeSnapshot(ctx, options.Name)
	return snapshot.Image(), err
}

// Fork makes a space of the caller's, with this one's files and settings.
func (h Space) Fork(ctx context.Context, options protocol.ForkOptions) (Space, error) {
	if err := options.Validate(); err != nil {
		return Space{}, err
	}
	done, err := h.admitLasting()
	if err != nil {
		return Space{}, err
	}
	defer done()
	s := h.service
	planned := &plan{
		service: s, caller: h.caller, kind: lasting, settings: *h.settings.Load(),
		ttl: s.timeouts.lifetime(options.TTLSeconds),
	}
	record := &planned.record
	if record.KeyID != h.caller.KeyID { // the names would stand for the admin's own secrets, in another key's files
		record.Secrets = nil
	}
	record.KeyID, record.Name, record.DestroyedAt = h.caller.KeyID, options.Name, nil
	record.Frozen, record.Interruption = false, nil
	record.Description = cmp.Or(options.Description, record.Description)
	record.Metadata, record.Sliding = merge(record.Metadata, options.Metadata), options.TTLSeconds == nil
	env := make(map[string]string)
	maps.Copy(env, record.Env)
	maps.Copy(env, options.Env)
	record.Env = env
	merged := protocol.SpaceOptions{Env: env, Metadata: record.Metadata, Secrets: record.Secrets}
	if err := merged.Validate(); err != nil {
		return Space{}, err
	}
	var snapshot store.Snapshot
	fork, err := planned.start(ctx, func(ctx context.Context, spec sandbox.Spec) (_ pool.Sandbox, err error) {
		snapshot, err = h.takeSnapshot(ctx, "")
		if err != nil {
			return pool.Sandbox{}, err
		}
		record.ImageID, spec.Image, planned.kernels = snapshot.ImageID, snapshot.ImageID, snapshot.Kernels
		return s.pool.Start(ctx, spec) // not Take: no other space will want this image
	})
	if err != nil {
		s.images.Release(snapshot.ImageID)
		return Space{}, err
	}
	return Space{fork, h.caller}, nil
}

// takeSnapshot takes and records a snapshot, or leaves none.
func (h Space) takeSnapshot(ctx context.Context, name string) (store.Snapshot, error) {
	defer h.markUsed()()
	box, err := h.enter(ctx, snapshotting)
	if err != nil {
		return store.Snapshot{}, err
	}
	defer h.settle()
	if err := h.wake(ctx); err != nil {
		return store.Snapshot{}, err
	}
	if box == nil {
		defer func() { _ = h.stop() }() // if this fails the space is merely awake
	}
	ctx, cancel := h.within(ctx)
	defer cancel(nil)
	snapshot, err := h.service.images.Snapshot(ctx, h.caller, name,
		h.record().Login, h.kernels.list(), func(id string) (sandbox.Image, error) {
			image, err := h.box.Snapshot(ctx, id)
			if err != nil {
				return image, h.explain(causeOr(ctx, err))
			}
			return image, nil
		})
	if err != nil && h.record().DestroyedAt != nil {
		err = protocol.Errorf(protocol.CodeConflict, "space %s is being destroyed", h.id)
	}
	return snapshot, err
}

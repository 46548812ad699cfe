package space

import (
	"context"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// A Space is one caller's handle on a live space. The caller's right to it was checked when it was
// found. It holds nothing, and may be kept: once the space has ended, every call says how. Its methods
// may run at once, and one caller's handles on one space are equal.
type Space struct {
	*space
	caller Caller
}

// Space finds a live space that the caller may use, or says why it cannot be used.
func (s *Service) Space(ctx context.Context, caller Caller, id string) (Space, error) {
	if sp := s.spaces.find(caller, id); sp != nil {
		return Space{sp, caller}, sp.checkUsable()
	}
	record, err := s.findRecord(ctx, caller, id)
	if err != nil {
		return Space{}, err
	}
	if record.DestroyedAt != nil {
		return Space{}, endOf(record)
	}
	return Space{}, s.leaser.WhyNotHeld(ctx, id)
}

// ID returns the space's id.
func (h Space) ID() string { return h.id }

// Info describes the space as it is now.
func (h Space) Info() protocol.Space {
	record := h.record()
	return h.service.withSecretHosts(h.life, record, h.describe(*record))
}

// Files returns the space's files.
func (h Space) Files() Files { return Files{space: h.space} }

// Processes returns the space's background processes and terminals.
func (h Space) Processes() Processes { return Processes{space: h.space} }

// Kernels returns the kernels that the space's code operations have started.
func (h Space) Kernels() Kernels { return Kernels{h.space} }

// Ports returns the ways to programs that listen in the space.
func (h Space) Ports() Ports { return Ports{h.space, h.caller} }

func (sp *space) checkUsable() error {
	// A sliding expiry may yet be put off by processes, which destroyExpired asks for.
	if sp.expired() && !sp.slides() {
		return spaceEnded(sp.id, "has expired")
	}
	return context.Cause(sp.life)
}

// admit begins a call on the space that the service's Close waits for, until done is called.
func (sp *space) admit() (done func(), err error) {
	done, err = sp.service.admit()
	if err != nil {
		return nil, err
	}
	if err := sp.checkUsable(); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// withGuest calls use with the space's guest, which it starts if need be, and explains use's error.
// That counts as a use of the space.
func withGuest[T any](ctx context.Context, sp *space, use func(*guestclient.Client) (T, error)) (none T, err error) {
	done, err := sp.admit()
	if err != nil {
		return none, err
	}
	defer done()
	defer sp.markUsed()()
	client, err := sp.guest(ctx)
	if err != nil {
		return none, err
	}
	result, err := use(client)
	return result, sp.explain(err)
}

package space

import (
	"context"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Kernels are those of one space. Its calls leave a paused space so.
type Kernels struct{ space *space }

// ifRunning calls use unless the space has no sandbox. A frozen space stays so.
func (sp *space) ifRunning(ctx context.Context, use func(*guestclient.Client) error) error {
	done, err := sp.admit()
	if err != nil {
		return err
	}
	defer done()
	defer sp.markUsed()()
	client, err := sp.connectedGuest(ctx)
	if client == nil {
		return err
	}
	return sp.explain(use(client))
}

// List returns the kernels that run.
func (k Kernels) List(ctx context.Context) ([]protocol.Kernel, error) {
	kernels := []protocol.Kernel{}
	err := k.space.ifRunning(ctx, func(client *guestclient.Client) error {
		all, err := allKernels(ctx, client)
		for _, each := range all {
			kernel := protocol.Kernel{
				Context: each.Context, Language: each.Language, Kernel: each.Kernel,
				Status: "idle", StartedAt: each.StartedAt.UTC(),
			}
			if each.Busy {
				kernel.Status = "busy"
			}
			kernels = append(kernels, kernel)
		}
		return err
	})
	return kernels, err
}

// Stop ends the kernels of a context, with all that they started.
func (k Kernels) Stop(ctx context.Context, name string) error {
	if err := k.space.wakeIfFrozen(ctx); err != nil {
		return err
	}
	stopped := false
	err := k.space.ifRunning(ctx, func(client *guestclient.Client) error {
		err := stopAllKernels(ctx, client, name)
		if wire.HasReason(err, wire.NotFound) {
			return nil
		}
		if err == nil {
			stopped = true
			k.space.forgetKernels(ctx, name)
		}
		return err
	})
	if err == nil && !stopped {
		return protocol.Errorf(protocol.CodeNotFound,
			"no kernel runs in the context %.80q of space %s; list its kernels to see which do", name, k.space.id)
	}
	return err
}

// kernelStates remembers which kernels and shell sessions a caller takes to have state, so that it
// hears of one that was lost meanwhile, even with its sandbox or the server.
// It is recorded only when it changes, so most cells cost no write.
type kernelStates struct {
	mu   sync.Mutex
	keys []store.Kernel // oldest first
}

// maxKernelStates is far above what can be running, since kernels may die unnoticed.
const maxKernelStates = 64 * wire.MaxKernels

func (s *kernelStates) has(key store.Kernel) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.keys, key)
}

func (sp *space) noteKernel(ctx context.Context, key store.Kernel, hasState bool) {
	sp.kernels.mu.Lock()
	defer sp.kernels.mu.Unlock()
	keys := sp.kernels.keys
	switch i := slices.Index(keys, key); {
	case i < 0 && hasState:
		sp.setKernelsLocked(ctx, append(keys[max(0, len(keys)+1-maxKernelStates):], key))
	case i >= 0 && !hasState:
		sp.setKernelsLocked(ctx, slices.Delete(keys, i, i+1))
	}
}

func (sp *space) forgetKernels(ctx context.Context, name string) {
	sp.kernels.mu.Lock()
	defer sp.kernels.mu.Unlock()
	sp.setKernelsLocked(ctx,
		slices.DeleteFunc(sp.kernels.keys, func(key store.Kernel) bool { return key.Context == name && !key.Session }))
}

func (s *kernelStates) list() []store.Kernel {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.keys)
}

// inheritKernels has a space that starts from a snapshot report that the state of these did not come along.
func (sp *space) inheritKernels(ctx context.Context, keys []store.Kernel) {
	sp.kernels.mu.Lock()
	defer sp.kernels.mu.Unlock()
	if len(keys) > 0 {
		sp.setKernelsLocked(ctx, slices.Clone(keys))
	}
}

// setKernelsLocked does not fail a cell, which has run by now.
func (sp *space) setKernelsLocked(ctx context.Context, keys []store.Kernel) {
	sp.kernels.keys = keys
	if err := sp.recordHistory.SetKernels(ctx, sp.id, keys); err != nil {
		sp.service.log.Error("cannot record a space's kernels", "space", sp.id, "error", err)
	}
}

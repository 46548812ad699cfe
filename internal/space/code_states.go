package space

import (
	"context"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
)

// kernelStates remembers which kernels a caller takes to have state, so that it
// hears of one that was lost between cells, even with its sandbox or the server.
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
	sp.setKernelsLocked(ctx, slices.DeleteFunc(sp.kernels.keys, func(key store.Kernel) bool { return key.Context == name }))
}

// setKernelsLocked does not fail a cell, which has run by now.
func (sp *space) setKernelsLocked(ctx context.Context, keys []store.Kernel) {
	if sp.kernels.keys = keys; sp.kind != lasting {
		return
	}
	if err := sp.service.store.SetKernels(ctx, sp.id, keys); err != nil {
		sp.service.log.Error("cannot record a space's kernels", "space", sp.id, "error", err)
	}
}

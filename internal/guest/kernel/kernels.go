//go:build linux

// Package kernel runs cells of code in kernels, which it starts on first use. It is their Jupyter client.
//
// It speaks ZMTP itself: one peer with no authentication takes one short file, where libzmq needs cgo, and a Python
// relay would cost a process and tie other languages to Python. The kernel of a kernelspec listens on TCP. The runners
// in python/ and javascript/ send Jupyter's messages too, over one Unix socket, so one client serves them all.
package kernel

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A Space is what kernels need of the guest.
type Space struct {
	// User runs the kernels, and owns their files.
	User *account.Account
	// Env is the image's environment.
	Env map[string]string
	// Start is given the first cell of a Python kernel, and nil for any other.
	Start    func(command wire.Command, cell *string) (process *proc.Process, stdout, stderr *os.File, err error)
	OOMKills func() uint64
	// Spawner adopts forks.
	Spawner *proc.Spawner
}

// Kernels are the kernels of a space. The zero value has none. Its methods may run at once.
type Kernels struct {
	// forking lets one fork run at a time, so that a second does not find its source busy. It comes before mu.
	forking sync.Mutex

	mu    sync.Mutex
	slots []*slot
}

// A slot holds the kernel of one context and kernelspec, across restarts of that kernel.
type slot struct {
	context string
	spec    spec
	// cells counts those that run or wait, under Kernels.mu.
	cells int
	// running is a lock, held by the cell that runs.
	running chan struct{}
	kernel  atomic.Pointer[kernel]
}

// Run answers a wire.RunCell call.
func (ks *Kernels) Run(space Space, cell wire.Cell, stream *wire.Stream) (wire.CellEnd, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _, _ = stream.Receive() // a hang-up cancels too
		cancel()
	}()

	var spec spec
	err := space.User.Do(func() (err error) {
		spec, err = findSpec(cell, func(name string) string { return cmp.Or(cell.Env[name], space.Env[name]) })
		return err
	})
	if err != nil {
		return wire.CellEnd{}, err
	}
	slot, err := ks.acquire(cell.Context, spec)
	if err != nil {
		return wire.CellEnd{}, err
	}
	defer ks.release(slot)
	select {
	case slot.running <- struct{}{}:
		defer func() { <-slot.running }()
	case <-ctx.Done():
		return wire.CellEnd{}, ctx.Err()
	}

	k := slot.kernel.Load()
	fresh := !k.alive()
	if fresh {
		if k, err = start(ctx, space, spec, cell); err != nil {
			return wire.CellEnd{}, fmt.Errorf("cannot start a kernel for %s: %w", cell.Language, err)
		}
		slot.kernel.Store(k)
	} else if runtime := k.spec.runtime; runtime != "" && !slices.Contains(cell.Runtimes, runtime) {
		return wire.CellEnd{}, fmt.Errorf(
			"the context's kernel runs on %s, which the policy no longer allows; stop it, or use another context",
			runtime)
	}
	end := k.run(ctx, cell, stream, space.OOMKills)
	end.Fresh, end.Warm = fresh, k.process.Warm
	return end, nil
}

func (ks *Kernels) acquire(context string, spec spec) (*slot, error) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.pruneLocked()
	i := slices.IndexFunc(ks.slots, func(s *slot) bool {
		return s.context == context && s.spec.dir == spec.dir && s.spec.Language == spec.Language
	})
	if i < 0 {
		return ks.addLocked(context, spec)
	}
	ks.slots[i].cells++
	return ks.slots[i], nil
}

func (ks *Kernels) pruneLocked() {
	ks.slots = slices.DeleteFunc(ks.slots, func(s *slot) bool { return s.cells == 0 && !s.kernel.Load().alive() })
}

// addLocked returns a new slot, to be released.
func (ks *Kernels) addLocked(context string, spec spec) (*slot, error) {
	if len(ks.slots) >= wire.MaxKernels {
		return nil, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
			"the space is at its limit of %d kernels; use one of their contexts, "+
				"or stop one with DELETE /v1/spaces/{id}/kernels/{context}", wire.MaxKernels)}
	}
	s := &slot{context: context, spec: spec, cells: 1, running: make(chan struct{}, 1)}
	ks.slots = append(ks.slots, s)
	return s, nil
}

func (ks *Kernels) release(s *slot) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	s.cells--
}

// List describes the running kernels, oldest context first.
func (ks *Kernels) List() (list []wire.KernelInfo) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	for _, s := range ks.slots {
		if k := s.kernel.Load(); k.alive() {
			list = append(list, wire.KernelInfo{
				Context: s.context, Language: s.spec.Language,
				Kernel: k.name, Busy: s.cells > 0, StartedAt: k.startedAt,
			})
		}
	}
	return list
}

// Stop ends the kernels of a context.
func (ks *Kernels) Stop(context string) error {
	ks.mu.Lock()
	seats := slices.Clone(ks.slots)
	ks.mu.Unlock()
	var err error = &wire.Error{
		Reason: wire.NotFound, Message: fmt.Sprintf("no kernel runs in the context %.80q", context),
	}
	for _, s := range seats {
		if k := s.kernel.Load(); s.context == context && k.alive() {
			k.stopped.Store(true)
			k.kill()
			err = nil
		}
	}
	return err
}

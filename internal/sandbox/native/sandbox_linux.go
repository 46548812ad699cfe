package native

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// An instance is one sandbox.
type instance struct {
	backend    *backend
	id         string
	tenant     string
	sudo, root bool
	layers     layers
	client     *guestclient.Client
	template   *template
	// channel leads to the guest, beside the client.
	channel wire.Channel
	process process
	group   cgroup.Group
	// machine is what programs are shown of the limits. A warm start reads it, and must not wait for mu.
	machine atomic.Pointer[wire.Machine]

	mu      sync.Mutex
	storage *storage
	limits  protocol.Limits
	stopped bool
}

func (s *instance) Guest() *guestclient.Client { return s.client }

// Detach stops the sandbox, since a guest ends with its connection.
func (s *instance) Detach(ctx context.Context) error { return s.Stop(ctx) }

func (s *instance) Keep(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return guestclient.ErrGone
	}
	if !s.storage.kept() && s.backend.diskGuard.full() { // it may have stood in the pool
		return errDiskFull
	}
	// The pin comes second: one without files would never be found again.
	if err := s.storage.keep(s.backend.dir); err != nil {
		return err
	}
	return s.backend.images.Pin(s.layers.Base, s.id)
}

func (s *instance) SetLimits(ctx context.Context, limits protocol.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return guestclient.ErrGone
	}
	if s.storage.mount != nil && limits.DiskMB != s.limits.DiskMB && s.backend.diskGuard.full() {
		return errDiskFull // before a restart that could not resize the disk
	}
	if s.storage.mount != nil && limits.DiskMB < s.limits.DiskMB {
		if err := loopdisk.CheckFit(s.storage.mount, limits.DiskMB); err != nil {
			return err
		}
	}
	// The disk and the rlimits are fixed at start, and so is the size of
	// /dev/shm, which must stay well under the memory limit.
	if limits.DiskMB != s.limits.DiskMB || limits.MemoryMB < s.limits.MemoryMB ||
		(limits.MemoryMB != s.limits.MemoryMB && !s.group.Has(cgroup.Memory)) ||
		(limits.Processes != s.limits.Processes && !s.group.Has(cgroup.Pids)) {
		return sandbox.ErrNeedsRestart
	}
	if err := s.group.Limit(limits); err != nil {
		return err
	}
	s.limits = limits
	size := machineOf(limits)
	s.machine.Store(&size)
	s.client.Resize(ctx, size)
	return nil
}

func machineOf(limits protocol.Limits) wire.Machine {
	return sandbox.MachineOf(limits, wire.Machine{CPUs: runtime.NumCPU(), Memory: int64(machineMemoryMB()) << 20})
}

func (s *instance) Stop(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	if s.client != nil {
		_ = s.client.Close() // it cannot fail
	}
	_ = s.channel.Close() // it may be nil
	b, grace := s.backend, time.Duration(0)
	if s.storage.kept() {
		grace = exitTimeout // to remove half-written files, as it does when its connection closes
	}
	gone := s.process.end(grace)
	if s.template != nil {
		b.templates.release(s.template)
	}
	var err error
	writable := b.diskGuard.remove(s.storage)
	reusable := writable && gone && !s.storage.kept()
	if !reusable || !b.recycle(s.storage, diskKind{s.tenant, s.limits.DiskMB}) {
		err = s.storage.release()
	}
	err = errors.Join(err, s.layers.close(), cgroup.Remove(s.group.Paths()...))
	if s.layers.snapshot && !s.storage.kept() {
		err = errors.Join(err, b.images.snapshots.Collect())
	}
	return err
}

package docker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// haltTime is how long a guest gets to end the workload, and then itself, before the engine does.
const haltTime = 2 * time.Second

// An instance is one sandbox.
type instance struct {
	*backend
	id     string
	client *guest.Client
	// reconnected is set if the container was running already.
	reconnected bool

	mu       sync.Mutex
	holder   holder
	spec     sandbox.Spec
	released bool
}

func (s *instance) Guest() *guest.Client { return s.client }

func (s *instance) Keep(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return guest.ErrGone
	}
	// The name comes first, so that no guest outlives an owner whose sweep would miss it.
	if !s.holder.kept() {
		if err := s.markKept(context.WithoutCancel(ctx), &s.holder); err != nil {
			return err
		}
	}
	return s.client.Outlive(ctx)
}

func (s *instance) SetLimits(ctx context.Context, limits protocol.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return guest.ErrGone
	}
	// Processes inherit their rlimits, and /dev/shm must stay well under the memory
	// limit. gVisor takes no change while it runs.
	old := s.spec.Limits
	if limits.DiskMB != old.DiskMB || limits.MemoryMB < old.MemoryMB || s.engine.gvisor && limits != old {
		return sandbox.ErrNeedsRestart
	}
	if limits == old {
		return nil
	}
	return s.applyLimits(ctx, limits)
}

func (s *instance) applyLimits(ctx context.Context, limits protocol.Limits) error {
	resources := s.engine.resources(limits, s.reconnected)
	if _, err := s.api.ContainerUpdate(ctx, s.holder.id, client.ContainerUpdateOptions{Resources: &resources}); err != nil {
		return fmt.Errorf("set the limits of the container %s: %w", s.holder.name, err)
	}
	s.spec.Limits = limits
	return nil
}

func (s *instance) Snapshot(ctx context.Context) (sandbox.Image, error) {
	// Held throughout, since the engine cannot stop a container that it has paused to commit.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return sandbox.Image{}, guest.ErrGone
	}
	var made sandbox.Image
	// The workload is held so that the files stay as they were measured.
	err := s.client.Hold(ctx, func() (err error) {
		if err = s.checkSize(ctx, s.diskLimit()+s.diskLimit()/16, "take a snapshot", "delete some first"); err == nil {
			made, err = s.images.commit(ctx, s.holder.id)
		}
		return err
	})
	if err != nil && made.ID != "" {
		return sandbox.Image{}, errors.Join(err, s.images.RemoveSnapshot(context.WithoutCancel(ctx), made.ID))
	}
	return made, err
}

func (s *instance) diskLimit() int64 { return int64(s.spec.Limits.DiskMB) << 20 }

// checkSize comes before a commit. That writes out the holes of sparse files,
// which the disk limit does not count, and so could fill the engine's disk.
func (s *instance) checkSize(ctx context.Context, most int64, action, advice string) error {
	found, err := s.api.ContainerInspect(ctx, s.holder.id, client.ContainerInspectOptions{Size: true})
	if err != nil {
		return fmt.Errorf("measure the container %s: %w", s.holder.name, err)
	}
	switch size := found.Container.SizeRw; {
	case size == nil || *size < 0:
		return unavailable("cannot %s: Docker could not measure the container %s; see the engine's log", action, s.holder.name)
	case *size > most:
		return protocol.Errorf(protocol.CodeConflict,
			"cannot %s: its files come to %d MiB with sparse ones written out, over its disk limit of %d MiB; %s", action, *size>>20, s.spec.Limits.DiskMB, advice)
	}
	return nil
}

// Stop has the guest end the workload, which is quick, and leaves the container to the background.
func (s *instance) Stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return nil
	}
	halting, cancel := context.WithTimeout(ctx, haltTime)
	defer cancel()
	if s.client.Halt(halting) != nil {
		_ = s.client.Close() // it cannot fail
		if err := s.kill(ctx, s.holder); err != nil {
			return err
		}
	}
	s.release(true)
	return nil
}

// HangUp lets go of a kept sandbox and leaves its processes running, for a
// later Start to find. Stop does nothing after it. One that is not kept stops.
func (s *instance) HangUp(ctx context.Context) error {
	s.mu.Lock()
	if s.holder.kept() {
		s.released = true
		_ = s.client.Close() // it cannot fail
	}
	s.mu.Unlock()
	return s.Stop(ctx)
}

// release hangs up, and sees to it that the container stops, whatever its guest said.
func (s *instance) release(halted bool) {
	s.released = true
	if s.client != nil {
		_ = s.client.Close() // it cannot fail
	}
	c := s.holder
	s.chores.add(s.id, func(ctx context.Context) error {
		if !c.kept() {
			return s.discard(ctx, c)
		}
		if halted { // the guest removes half-written files as it ends
			ending, cancel := context.WithTimeout(ctx, haltTime)
			defer cancel()
			_ = s.await(ending, c.id, container.WaitConditionNotRunning)
		}
		return s.kill(ctx, c)
	})
}

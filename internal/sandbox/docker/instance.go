package docker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// haltTimeout is how long a guest gets to end the workload, and then itself, before the engine does.
	haltTimeout = 2 * time.Second
	// exitEventTimeout is how long the engine gets to notice that a container has ended.
	exitEventTimeout = 10 * time.Second
)

// An instance is one sandbox.
type instance struct {
	*backend
	id     string
	client *guestclient.Client
	// reconnected is set if the container was running already.
	reconnected bool
	// since is a timestamp of the engine's, from before this guest's end and after any earlier one's.
	since string

	mu        sync.Mutex
	container containerRef
	spec      sandbox.Spec
	released  bool
}

func (s *instance) Guest() *guestclient.Client { return s.client }

func (s *instance) Keep(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return guestclient.ErrGone
	}
	return s.keep(ctx)
}

func (s *instance) keep(ctx context.Context) error {
	// The name comes first, so that no guest outlives an owner whose sweep would miss it.
	if !s.container.kept() {
		if err := s.markKept(context.WithoutCancel(ctx), &s.container); err != nil {
			return err
		}
	}
	return s.client.Outlive(ctx)
}

func (s *instance) SetLimits(ctx context.Context, limits protocol.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return guestclient.ErrGone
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
	if err := s.applyLimits(ctx, limits); err != nil {
		return err
	}
	s.client.Resize(ctx, sandbox.MachineOf(limits, s.engine.size))
	return nil
}

func (s *instance) applyLimits(ctx context.Context, limits protocol.Limits) error {
	resources := s.engine.resources(limits, s.reconnected)
	_, err := s.api.ContainerUpdate(ctx, s.container.id, client.ContainerUpdateOptions{Resources: &resources})
	if err != nil {
		return fmt.Errorf("set the limits of the container %s: %w", s.container.name, err)
	}
	s.spec.Limits = limits
	return nil
}

func (s *instance) Snapshot(ctx context.Context, id string) (sandbox.Image, error) {
	// Held throughout, since the engine cannot stop a container that it has paused to commit.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return sandbox.Image{}, guestclient.ErrGone
	}
	var made sandbox.Image
	// The workload is frozen so that the files stay as they were measured.
	err := s.client.Freeze(ctx, func() (err error) {
		err = s.checkSnapshotSize(ctx)
		if err == nil {
			made, err = s.images.commit(ctx, s.container.id, id)
		}
		return err
	})
	if err == nil {
		err = s.pin(ctx, made.ID)
	}
	if err != nil {
		return sandbox.Image{}, errors.Join(err, s.images.RemoveSnapshot(context.WithoutCancel(ctx), id))
	}
	made.ID = id
	return made, nil
}

func (s *instance) diskLimit() int64 { return int64(s.spec.Limits.DiskMB) << 20 }

// Stop has the guest end the workload, which is quick, and leaves the container to the background.
func (s *instance) Stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return nil
	}
	haltCtx, cancel := context.WithTimeout(ctx, haltTimeout)
	defer cancel()
	if s.client.Halt(haltCtx) != nil {
		_ = s.client.Close() // it cannot fail
		end := s.kill
		if s.container.kept() {
			end = s.killWorkload
		}
		if err := end(ctx, s.container); err != nil {
			return err
		}
	}
	s.release(true)
	return nil
}

func (s *instance) Detach(ctx context.Context) error {
	s.mu.Lock()
	if s.container.kept() {
		s.released = true
		_ = s.client.Close() // it cannot fail
	}
	s.mu.Unlock()
	return s.Stop(ctx)
}

// release closes the connection, and makes sure that the container's processes end, whatever its guest said.
func (s *instance) release(halted bool) {
	s.released = true
	if s.client != nil {
		_ = s.client.Close() // it cannot fail
	}
	c := s.container
	s.cleanup.add(s.id, func(ctx context.Context) error {
		if !c.kept() {
			return s.removeContainer(ctx, c)
		}
		if halted && s.exitsInTime(ctx, c) {
			return nil
		}
		return s.killWorkload(ctx, c)
	})
}

// exitsInTime waits for a halted guest, which removes half-written files as it ends.
func (s *instance) exitsInTime(ctx context.Context, c containerRef) bool {
	ctx, cancel := context.WithTimeout(ctx, haltTimeout)
	defer cancel()
	_, err := s.awaitExit(ctx, c.id, s.since)
	return err == nil
}

// watchForOutOfMemory asks the engine as soon as the guest is gone, since it keeps only its last events.
func (s *instance) watchForOutOfMemory() {
	client, id, since := s.client, s.container.id, s.since
	wasOutOfMemory := sync.OnceValue(func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), exitEventTimeout)
		defer cancel()
		outOfMemory, _ := s.awaitExit(ctx, id, since)
		return outOfMemory
	})
	client.DiagnoseWith(wasOutOfMemory)
	go func() {
		<-client.Done()
		s.mu.Lock()
		released := s.released
		s.mu.Unlock()
		if !released {
			wasOutOfMemory()
		}
	}()
}

package native

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/hostimage"
	"github.com/agent-spaces/spaces/internal/sandbox/native/loopdisk"
	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
	"github.com/agent-spaces/spaces/protocol"
)

// An instance is one sandbox.
type instance struct {
	client  *guest.Client
	process *os.Process
	group   cgroup.Group

	mu      sync.Mutex
	storage *storage
	limits  protocol.Limits
	stopped bool
}

func (b *backend) Start(ctx context.Context, id string, spec sandbox.Spec) (_ sandbox.Sandbox, err error) {
	if spec.Image != sandbox.HostImage {
		return nil, protocol.Errorf(protocol.CodeImageNotFound, "image %q not found; the only image is %q", spec.Image, sandbox.HostImage)
	}
	if err := checkID(id); err != nil {
		return nil, err
	}
	s := &instance{group: b.cgroups.Child(id), limits: spec.Limits}
	if s.storage, err = b.openStorage(ctx, id, spec.Limits.DiskMB); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Stop(ctx))
		}
	}()
	if err := s.group.Make(); err != nil {
		return nil, err
	}
	if err := errors.Join(s.group.Limit(spec.Limits), s.group.Admit(b.ids.hostUID)); err != nil {
		return nil, err
	}
	process, control, err := b.cloneGuest(s.storage.mount)
	if err != nil {
		return nil, explainRefusal(err)
	}
	s.process = process
	if err := handshake(ctx, control, b.bootConfig(s, spec)); err != nil {
		return nil, errors.Join(explainRefusal(err), control.Close())
	}
	s.client, err = guest.NewClient(control)
	return s, err
}

func (b *backend) bootConfig(s *instance, spec sandbox.Spec) wire.Boot {
	watched := s.storage.mount == nil
	config := wire.Boot{
		Root:     wire.Root{Dir: b.root.dir, Mounts: b.root.mounts(filepath.Join(s.storage.dir, filesDir), s.group, spec)},
		Hostname: hostimage.Hostname,
		Sysctls: map[string]string{
			// Without a user namespace of its own, the workload can make no other kind.
			"user/max_user_namespaces":            "0",
			"net/ipv4/ip_unprivileged_port_start": "0",
		},
		Seccomp:  b.filters[watched],
		GuestUID: b.ids.guestUID,
		Workload: wire.Workload{Env: b.root.image.Env(), Rlimits: map[int]uint64{}},
	}
	if watched {
		config.Workload.WatchDisk = int64(s.limits.DiskMB) << 20
	} else {
		config.Root.DiskAt = s.storage.dir
	}
	if s.group.Unified {
		config.CloneIntoCgroup = cgroup.Mountpoint
	} else {
		for _, dir := range s.group.Paths() {
			config.JoinCgroups = append(config.JoinCgroups, filepath.Join(dir, "tasks"))
		}
	}
	if !s.group.Has(cgroup.Memory) {
		// Not RLIMIT_AS, under which Node cannot reserve its heap.
		config.Workload.Rlimits[unix.RLIMIT_DATA] = uint64(s.limits.MemoryMB) << 20
	}
	if !s.group.Has(cgroup.Pids) {
		const guestThreads = 16 // they count too, when the user is the same
		config.Workload.Rlimits[unix.RLIMIT_NPROC] = uint64(s.limits.Processes) + guestThreads
	}
	return config
}

func compileFilters(cgroups cgroup.Group, ids identity) (filters map[bool][]byte, err error) {
	filters = map[bool][]byte{}
	for _, watched := range []bool{false, true} {
		options := seccomp.Options{Clone3: cgroups.Unified, SharedUID: ids.sharedUID(), NoPreallocation: watched}
		if filters[watched], err = seccomp.Compile(options); err != nil {
			return nil, err
		}
	}
	return filters, nil
}

func (s *instance) Guest() *guest.Client { return s.client }

func (s *instance) Keep(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return guest.ErrGone
	}
	return s.storage.keep()
}

func (s *instance) SetLimits(_ context.Context, limits protocol.Limits) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return guest.ErrGone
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
	return nil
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
	var err error
	if s.process != nil {
		err = endGuest(s.process, s.storage.kept())
	}
	return errors.Join(err, s.storage.release(), cgroup.Remove(s.group.Paths()...))
}

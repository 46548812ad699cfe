package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/supervisor"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/cgroup"
	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func (b *backend) Start(ctx context.Context, id string, spec sandbox.Spec) (_ sandbox.Sandbox, err error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	defer func() { err = b.diskGuard.explain(err) }()
	spec.Sudo = spec.Sudo || spec.Root
	hostMounts, err := b.openHostMounts(spec)
	if err != nil {
		return nil, err
	}
	defer closeHostMounts(hostMounts)
	s := &instance{
		backend: b, id: id, tenant: spec.Tenant, sudo: spec.Sudo, root: spec.Root,
		group: b.workloads.Child(id), limits: spec.Limits,
	}
	if s.storage, err = b.findStorage(id, diskKind{spec.Tenant, spec.Limits.DiskMB}); err != nil {
		return nil, err
	}
	if err := s.start(ctx, spec, hostMounts); err != nil {
		return nil, errors.Join(err, s.Stop(ctx))
	}
	return s, nil
}

// start leaves what it made for Stop to release.
func (s *instance) start(ctx context.Context, spec sandbox.Spec, hostMounts []hostMount) (err error) {
	b := s.backend
	if s.layers, err = b.openLayers(ctx, spec, s.storage.dir, hostMounts); err != nil {
		return explainRefusal(err)
	}
	if s.layers.ids.subordinate {
		s.storage.inner = diskDir
	}
	if s.template, err = b.acquireTemplate(spec, s.layers); err != nil {
		return explainStart(err)
	}
	// The guest starts while its disk and cgroups are made.
	var cloned func(context.Context) (process, error)
	if s.channel, cloned, err = s.template.clone(wire.Clone{}); err != nil {
		return err
	}
	if err := b.openStorage(ctx, s.storage, spec.Limits.DiskMB); err != nil {
		return err
	}
	if err := s.group.Make(); err != nil {
		return err
	}
	if err := errors.Join(s.group.Limit(spec.Limits), s.group.AllowUser(b.ids.hostUID, b.ids.hostGID)); err != nil {
		return err
	}
	p := planSandbox(spec, b.root, s.layers, s.storage.layout(spec.Temporary), s.group, hostMounts)
	forRoot, err := s.storage.prepare(p, s.layers, spec.Root)
	if err != nil {
		return err
	}
	if err := b.giveToRoot(forRoot); err != nil {
		return explainStart(err)
	}
	files, err := b.openMounts(p, s.layers.ids)
	if err != nil {
		return explainStart(err)
	}
	defer wire.CloseFiles(files...)
	for _, hostMount := range hostMounts {
		files = append(files, hostMount.tree)
	}
	if s.process, err = cloned(ctx); err != nil {
		return explainStart(err)
	}
	if err := s.boot(ctx, spec, p, files); err != nil {
		return explainStart(err)
	}
	b.diskGuard.add(s.storage, s.client.Close)
	return nil
}

// boot has the guest apply the plan to the mounts in files, and connects to it.
func (s *instance) boot(ctx context.Context, spec sandbox.Spec, p plan, files []*os.File) (err error) {
	b := s.backend
	config := wire.Boot{
		Root: p.Root, Hostname: wire.Hostname, Sudo: s.sudo, AsRoot: s.root,
		GuestUID: s.layers.ids.guestUID, Workload: s.workload(p.disk.watched),
	}
	config.Machine = machineOf(spec.Limits)
	s.machine.Store(new(config.Machine))
	config.Share = supervisor.Allowance().Share()
	config.Workload.Login = spec.Login
	config.Warm = b.startsWarm(s.template.key)
	filter := b.filterOptions(p.disk.watched, spec, s.layers.ids)
	if config.Seccomp, err = b.filter(filter); err != nil {
		return err
	}
	if s.group.Unified {
		config.CloneIntoCgroup = cgroup.Mountpoint
	} else {
		procsFiles, err := s.group.OpenProcsFiles()
		if err != nil {
			return err
		}
		defer wire.CloseFiles(procsFiles...)
		for _, list := range procsFiles {
			files = append(files, list)
			config.JoinCgroups = append(config.JoinCgroups, len(files))
		}
	}
	ours, theirs, err := wire.Socketpair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	if err != nil {
		return err
	}
	sendErr := errors.Join(s.channel.Send(config, slices.Insert(files, 0, theirs)...), theirs.Close())
	s.client, err = guestclient.NewClient(ours)
	if err != nil || errors.Is(sendErr, unix.EMSGSIZE) {
		return cmp.Or(err, sendErr)
	}
	_, err = await(ctx, s.channel)
	if failure, ok := errors.AsType[*wire.Error](err); ok && failure.Reason == wire.Exists {
		return protocol.Errorf(protocol.CodeValidation, "%s", failure.Message)
	}
	err = cmp.Or(err, sendErr)
	if err != nil {
		return fmt.Errorf("build the sandbox: %w", err)
	}
	if config.Warm {
		go s.serveWarmStarts(parentSite{
			backend: b, template: s.template, filter: filter, dataLimit: config.Workload.Rlimits[unix.RLIMIT_DATA],
		}, config.Workload.Env)
	}
	return nil
}

// explainStart adds advice to a failure that the machine caused. A helper may also die during a start, as when
// memory is short.
func explainStart(err error) error {
	err = explainRefusal(err)
	for _, sign := range []error{io.EOF, unix.ECONNRESET, unix.EPIPE, unix.ESRCH} {
		if errors.Is(err, sign) {
			return errors.Join(protocol.Errorf(protocol.CodeUnavailable,
				"the space's sandbox ended while it was starting; "+
					"try again, and check that spaces-guest is from the same build as spaces"), err)
		}
	}
	return err
}

func (s *instance) workload(watched bool) wire.Workload {
	workload := wire.Workload{Env: s.backend.root.image.Env(), Rlimits: map[int]uint64{}}
	if s.layers.lease != nil {
		workload.Env = wire.Environment(s.layers.lease.Env, s.layers.shell)
	}
	if watched {
		workload.WatchDisk = int64(s.limits.DiskMB) << 20
	}
	if !s.group.Has(cgroup.Memory) {
		// Not RLIMIT_AS, under which Node cannot reserve its heap.
		// This too counts what is never touched, such as each thread's whole stack.
		const stack = 8 << 20
		workload.WatchMemory = int64(s.limits.MemoryMB) << 20
		workload.Rlimits[unix.RLIMIT_DATA] = uint64(4*workload.WatchMemory) + stack*uint64(s.limits.Processes)
	}
	if !s.group.Has(cgroup.Pids) {
		const guestThreads = 16 // they count too, when the user is the same
		workload.WatchProcesses = s.limits.Processes
		workload.Rlimits[unix.RLIMIT_NPROC] = 2*uint64(s.limits.Processes) + guestThreads
	}
	return workload
}

func (b *backend) filterOptions(watched bool, spec sandbox.Spec, ids identity) seccomp.Options {
	return seccomp.Options{
		Clone3: b.cgroups.Unified, SharedUID: ids.sharedUID() || spec.Sudo, NoPreallocation: watched,
		NoSetID: writesToHost(spec),
	}
}

func writesToHost(spec sandbox.Spec) bool {
	return slices.ContainsFunc(spec.Mounts.List(), func(m sandbox.Mount) bool { return !m.ReadOnly })
}

// filter returns a seccomp program, which it compiles once.
func (b *backend) filter(options seccomp.Options) ([]byte, error) {
	if known, ok := b.filters.Load(options); ok {
		return known.([]byte), nil
	}
	program, err := seccomp.DenyList(options)
	if err == nil {
		b.filters.Store(options, program)
	}
	return program, err
}

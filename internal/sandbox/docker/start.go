package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
)

// reconnectTimeout is how long a running guest gets to take a new connection.
const reconnectTimeout = 30 * time.Second

func (b *backend) Start(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	// At every start, since the engine follows a source's links anew each time.
	if err := b.checkMounts(spec.Mounts.List()); err != nil {
		return nil, err
	}
	if err := b.cleanup.wait(ctx, id); err != nil {
		return nil, err
	}
	kept, err := b.keptContainers(ctx, id)
	if err != nil {
		return nil, err
	}
	s := &instance{backend: b, id: id, spec: spec}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(kept) == 0 {
		s.container, err = b.create(ctx, id, spec, nil, "")
		if err == nil {
			err = s.boot(ctx)
		}
	} else {
		s.container, kept = kept[len(kept)-1], kept[:len(kept)-1]
		err = s.resume(ctx)
	}
	if err != nil {
		if s.container.id != "" && !s.reconnected { // a failed reconnection must not kill running processes
			s.release(false)
		}
		return nil, err
	}
	for _, outdated := range kept {
		b.cleanup.add(id, func(ctx context.Context) error { return b.removeContainer(ctx, outdated) })
	}
	return s, nil
}

// resume reuses a kept container: with its processes if it can, or else with only its files.
func (s *instance) resume(ctx context.Context) error {
	s.reconnected = s.container.running
	found, err := s.inspect(ctx, s.container)
	if err != nil {
		return err
	}
	sameSpec, shared := s.container.labels[specHashLabel] == s.specHash(s.spec), sandbox.SharedMemory(s.spec.Limits)
	live := mayHaveProcesses(found)
	if live && sameSpec && found.HostConfig.ShmSize <= shared && s.reconnect(ctx, found) == nil {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	s.reconnected = false
	// gVisor takes no change of limits while it runs.
	if !sameSpec || found.HostConfig.ShmSize != shared || s.engine.gvisor && !s.hasLimits(found) {
		if live {
			if err := s.killWorkload(ctx, s.container); err != nil {
				return err
			}
		}
		return s.recreate(ctx, found)
	}
	switch {
	case !found.State.Running:
		err = s.startStopped(ctx, &s.container)
	case live || found.State.Paused:
		err = s.restart(ctx, s.container)
	// An idle container resolved its mounts' sources when it restarted, without checkMounts.
	case found.State.Restarting || len(s.spec.Mounts.List()) > 0:
		err = s.awaitRestart(ctx, s.container, found)
	}
	if err == nil && !s.hasLimits(found) {
		err = s.applyLimits(ctx, s.spec.Limits)
	}
	if err != nil {
		return err
	}
	return s.boot(ctx)
}

func (s *instance) hasLimits(found container.InspectResponse) bool {
	has, wants := found.HostConfig, s.engine.resources(s.spec.Limits, s.reconnected)
	return has.Memory == wants.Memory && has.NanoCPUs == wants.NanoCPUs && has.PidsLimit != nil &&
		*has.PidsLimit == *wants.PidsLimit
}

// recreateMark, and then its owner's id, end the id of the snapshot that recreate makes. No record names
// such a snapshot, so Sweep removes it once its owner is dead.
const recreateMark = ".move."

// recreate commits a container that has no processes, and starts a new one from that image. It is for a change
// of what is fixed at creation, such as the mounts or the guest. The old container is removed only once the
// new one is kept, so the files are whole in a kept container at every step.
func (s *instance) recreate(ctx context.Context, found container.InspectResponse) (err error) {
	if err := s.checkRecreateSize(ctx); err != nil {
		return err
	}
	snapshotID := sandbox.NewSnapshotID() + recreateMark + s.owner.ID
	files, err := s.images.commit(ctx, s.container.id, snapshotID)
	if err != nil {
		return err
	}
	detached := context.WithoutCancel(ctx)
	defer func() { err = errors.Join(err, s.images.RemoveSnapshot(detached, snapshotID)) }()
	spec, outdated := s.spec, s.container
	spec.Image = files.ID
	labels := map[string]string{
		generationLabel: strconv.Itoa(outdated.generation() + 1), createdLabel: firstCreated(found),
	}
	var startDir string
	if found.Config.WorkingDir != "/" {
		startDir = found.Config.WorkingDir
	}
	next, err := s.create(ctx, s.id, spec, labels, startDir)
	if err != nil {
		return err
	}
	s.container = next
	err = s.boot(ctx)
	if err == nil {
		err = s.keep(ctx)
	}
	if err != nil {
		s.container = outdated
		return errors.Join(err, s.removeContainer(detached, next))
	}
	s.cleanup.add(s.id, func(ctx context.Context) error { return s.removeContainer(ctx, outdated) })
	return nil
}

func firstCreated(found container.InspectResponse) string {
	return cmp.Or(found.Config.Labels[createdLabel], found.Created)
}

// boot makes the first connection to the guest of a new or an idle container.
func (s *instance) boot(ctx context.Context) error {
	found, err := s.inspect(ctx, s.container)
	if err != nil {
		return err
	}
	if s.container.kept() {
		if err := s.rename(ctx, &s.container, stampedSuffix(found)); err != nil {
			return err
		}
	} else if err := s.installGuest(ctx, s.container); err != nil {
		return fmt.Errorf("copy the guest into Docker: %w", err)
	}
	attached, err := s.api.ContainerAttach(ctx, s.container.id, client.ContainerAttachOptions{
		Stream: true, Stdin: true, Stdout: true, Stderr: true,
	})
	if err != nil {
		return fmt.Errorf("attach to the container %s: %w", s.container.name, err)
	}
	if !found.State.Running {
		if err := s.start(ctx, s.container); err != nil {
			attached.Close()
			return err
		}
	}
	if err := s.connectGuest(ctx, attached.HijackedResponse, found); err != nil {
		return err
	}
	return s.checkWritesThrough(ctx, found.Config.WorkingDir)
}

// checkWritesThrough refuses a gVisor that keeps changes in an overlay of its
// own, since they would be lost with the next stop. The guest has made one
// change by now: it deleted the directory that it started in.
func (s *instance) checkWritesThrough(ctx context.Context, startDir string) error {
	if startDir == "/" || !s.engine.gvisor || s.writesThrough.Load() {
		return nil
	}
	_, err := s.api.ContainerStatPath(ctx, s.container.id, client.ContainerStatPathOptions{Path: startDir})
	if errdefs.IsNotFound(err) {
		s.writesThrough.Store(true)
		return nil
	}
	if err != nil {
		return err
	}
	return unavailable(`the runtime %s keeps a container's files to itself, so spaces would lose them; `+
		`add "--overlay2=none" to its runtimeArgs in Docker's daemon.json, and restart Docker`, s.engine.runtime)
}

// reconnect reaches a guest that has outlived its last connection.
func (s *instance) reconnect(ctx context.Context, found container.InspectResponse) error {
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	if !s.hasLimits(found) {
		if err := s.applyLimits(ctx, s.spec.Limits); err != nil {
			return err
		}
	}
	made, err := s.api.ExecCreate(ctx, s.container.id, client.ExecCreateOptions{
		Cmd: []string{guestPath, wire.ConnectArg}, WorkingDir: "/",
		AttachStdin: true, AttachStdout: true, AttachStderr: true,
	})
	if err != nil {
		return err
	}
	attached, err := s.api.ExecAttach(ctx, made.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	return s.connectGuest(ctx, attached.HijackedResponse, found)
}

func (s *instance) connectGuest(
	ctx context.Context, attached client.HijackedResponse, found container.InspectResponse,
) error {
	conn := newStream(attached)
	created, err := time.Parse(time.RFC3339Nano, firstCreated(found))
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	config := wire.Container{
		Root: s.spec.Root, Sudo: s.spec.Sudo, Login: s.spec.Login,
		Modules: s.spec.Modules, DiskLimit: s.diskLimit(), Born: created,
	}
	config.SharedEtc = mountsOver(s.spec, "/etc", "/etc/hosts", "/etc/passwd", "/etc/group")
	if s.engine.gvisor {
		// It counts a command's first process as the guest's.
		config.OwnKernel, config.ProcessRlimit = true, s.spec.Limits.Processes-1
	}
	join := wire.Join{Container: config, Outlive: s.container.kept()}
	if s.container.labels[machineLabel] != "" {
		join.Machine = sandbox.MachineOf(s.spec.Limits, s.engine.size)
	}
	s.client, err = guestclient.Join(ctx, conn, join)
	if err != nil {
		return fmt.Errorf("start the guest in the container %s: %w", s.container.name, err)
	}
	s.since = found.Created
	if found.State.Running {
		s.since = found.State.StartedAt
	}
	if s.engine.gvisor {
		s.watchForOutOfMemory()
	}
	return nil
}

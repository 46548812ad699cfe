package docker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// `docker system prune --all` spares only the images of running containers. So each held
// snapshot has a pin: a container on it whose guest waits for a connection that never comes.

const pinPrefix = "spaces-pin-"

var pinLimits = protocol.Limits{MemoryMB: 32, CPUs: 1, Processes: 1}

func (c containerRef) isPin() bool { return strings.HasPrefix(c.name, pinPrefix) }

func (i *images) pinName(id string) string {
	return fmt.Sprintf("%s%.12x", pinPrefix, sha256.Sum256([]byte(i.installation+id)))
}

// pin may be repeated. It also makes a new snapshot durable, which a commit does not: making
// a container unmounts an overlay, and that syncs the filesystem which holds the layers.
func (b *backend) pin(ctx context.Context, imageID string) error {
	name := b.images.pinName(imageID)
	c := containerRef{id: name, name: name, image: imageID}
	_, err := b.api.ContainerCreate(context.WithoutCancel(ctx), client.ContainerCreateOptions{
		Name: name,
		Config: &container.Config{
			Image: imageID, Labels: b.ownLabels(), User: "0:0", WorkingDir: "/",
			Entrypoint: []string{guestPath}, Cmd: []string{wire.ContainerArg}, OpenStdin: true,
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}}, StopSignal: "SIGKILL",
		},
		HostConfig: &container.HostConfig{
			Runtime: b.engine.runtime, Init: new(false), RestartPolicy: restartAlways,
			CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"}, ReadonlyRootfs: true,
			NetworkMode: "none", LogConfig: container.LogConfig{Type: "none"},
			Resources: b.engine.resources(pinLimits, false),
			Mounts:    []mount.Mount{b.volumeMount(b.guest.volume, guestDir, true)},
		},
	})
	if err == nil || errdefs.IsConflict(err) {
		err = b.installGuest(ctx, c)
	}
	if err == nil {
		err = b.start(ctx, c)
	}
	if err != nil {
		return fmt.Errorf("protect a snapshot from a prune: %w", err)
	}
	return nil
}

// reconcilePins returns the work that gives each held snapshot a running pin, and takes away the other
// pins. The containers must have been listed already, or a new snapshot could lose its pin.
func (b *backend) reconcilePins(ctx context.Context, containers []containerRef) (work []func() error) {
	held, err := b.images.heldImages(ctx)
	if err != nil {
		return nil
	}
	pinned := map[string]bool{}
	for _, c := range containers {
		if c.isPin() && slices.Contains(held, c.image) {
			pinned[c.image] = c.running
		} else if c.isPin() {
			work = append(work, func() error { return b.removeContainer(ctx, c) })
		}
	}
	for _, id := range held {
		if !pinned[id] {
			work = append(work, func() error { return b.pin(ctx, id) })
		}
	}
	return work
}

package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// The labels of containers. Volumes have the first two, which let a sweep remove only what the dead owners of
// this data directory left.
const (
	installationLabel = "agent-spaces.installation"
	ownerLabel        = "agent-spaces.owner"
	idLabel           = "agent-spaces.id"
	// specHashLabel is a digest of what a container cannot change.
	specHashLabel = "agent-spaces.shape"
	// generationLabel counts the times that the files moved to a new container.
	generationLabel = "agent-spaces.generation"
	// createdLabel, after such a move, is when the first container was made.
	createdLabel = "agent-spaces.born"
	// workspaceLabel names the volume that shows a read-only workspace.
	workspaceLabel = "agent-spaces.workspace"
	// machineLabel names the volume whose files show the limits.
	machineLabel = "agent-spaces.machine"
)

// A containerRef identifies a container, with what a listing says about it.
type containerRef struct {
	id, name, image string
	labels          map[string]string
	running         bool
}

func (c containerRef) generation() int {
	generation, _ := strconv.Atoi(c.labels[generationLabel]) // the first has none
	return generation
}

func (b *backend) ownLabels() map[string]string {
	return map[string]string{installationLabel: b.installation, ownerLabel: b.owner.ID}
}

func (b *backend) ownFilter() client.Filters {
	return make(client.Filters).Add("label", installationLabel+"="+b.installation)
}

func (b *backend) list(ctx context.Context, filters client.Filters) ([]containerRef, error) {
	listed, err := b.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return nil, fmt.Errorf("list Docker's containers: %w", err)
	}
	var found []containerRef
	for _, item := range listed.Items {
		if len(item.Names) > 0 {
			running := item.State == container.StateRunning ||
				item.State == container.StatePaused || item.State == container.StateRestarting
			found = append(found, containerRef{
				item.ID, strings.TrimPrefix(item.Names[0], "/"), item.ImageID, item.Labels, running,
			})
		}
	}
	return found, nil
}

func (b *backend) inspect(ctx context.Context, c containerRef) (container.InspectResponse, error) {
	found, err := b.api.ContainerInspect(ctx, c.id, client.ContainerInspectOptions{})
	if err != nil {
		return container.InspectResponse{}, fmt.Errorf("inspect the container %s: %w", c.name, err)
	}
	return found.Container, nil
}

// keptContainers returns an id's kept containers, oldest first. There are two only
// if a move to a new one was cut short, and then the newer has all the files.
func (b *backend) keptContainers(ctx context.Context, id string) ([]containerRef, error) {
	found, err := b.list(ctx, b.ownFilter().Add("label", idLabel+"="+id))
	found = slices.DeleteFunc(found, func(c containerRef) bool { return !c.kept() })
	slices.SortFunc(found, func(a, b containerRef) int { return cmp.Compare(a.generation(), b.generation()) })
	return found, err
}

// removeContainer removes a container. It spares one that has been kept, and so renamed, since it was listed.
func (b *backend) removeContainer(ctx context.Context, c containerRef) error {
	target := c.name
	if c.kept() {
		target = c.id
	}
	_, err := b.api.ContainerRemove(ctx, target, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) && mentions(err, "in progress") {
		err = b.waitContainer(ctx, target, container.WaitConditionRemoved)
	}
	for _, label := range []string{workspaceLabel, machineLabel} {
		// A pin has these labels from its image, and they name another container's volumes.
		if volume := c.labels[label]; (err == nil || errdefs.IsNotFound(err)) && volume != "" && !c.isPin() {
			_, err = b.api.VolumeRemove(ctx, volume, client.VolumeRemoveOptions{})
		}
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove the container %s: %w", c.name, err)
	}
	if c.labels[snapshotLabel] != "" { // which it has from its image
		b.images.pruneReleased(ctx)
	}
	return nil
}

// start ignores cancellation, or the container could start after it was stopped.
func (b *backend) start(ctx context.Context, c containerRef) error {
	if _, err := b.api.ContainerStart(context.WithoutCancel(ctx), c.id, client.ContainerStartOptions{}); err != nil {
		return b.cannotStart(err)
	}
	return nil
}

func (b *backend) cannotStart(cause error) error {
	return unavailable(
		"Docker cannot start a container under %s: %v; check that `docker run --runtime %[1]s --network none` works",
		b.engine.runtime, cause)
}

// kill returns once a container has stopped.
func (b *backend) kill(ctx context.Context, c containerRef) error {
	_, err := b.api.ContainerKill(ctx, c.id, client.ContainerKillOptions{})
	if err == nil || errdefs.IsConflict(err) { // it had stopped, or was about to
		err = b.waitContainer(ctx, c.id, container.WaitConditionNotRunning)
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stop the container %s: %w", c.name, err)
	}
	return nil
}

func (b *backend) waitContainer(ctx context.Context, id string, condition container.WaitCondition) error {
	wait := b.api.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: condition})
	select {
	case <-wait.Result:
		return nil
	case err := <-wait.Error:
		return err
	}
}

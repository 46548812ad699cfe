package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// The labels of containers. Volumes have the first two.
const (
	installationLabel = "agent-spaces.installation"
	ownerLabel        = "agent-spaces.owner"
	idLabel           = "agent-spaces.id"
	// shapeLabel is a digest of what a container cannot change.
	shapeLabel = "agent-spaces.shape"
	// generationLabel counts the times that the files moved to a new container.
	generationLabel = "agent-spaces.generation"
	// bornLabel, after such a move, is when the first container was made.
	bornLabel = "agent-spaces.born"
	// workspaceLabel names the volume that shows a read-only workspace.
	workspaceLabel = "agent-spaces.workspace"
)

// keptSuffix ends the name of a kept container, since labels cannot change.
const keptSuffix = ".kept"

// A holder is a container, as what holds a sandbox's files.
type holder struct {
	id, name, image string
	labels          map[string]string
	running         bool
}

func (c holder) kept() bool { return strings.HasSuffix(c.name, keptSuffix) }

func (c holder) generation() int {
	generation, _ := strconv.Atoi(c.labels[generationLabel]) // the first has none
	return generation
}

func (b *backend) ownLabels() map[string]string {
	return map[string]string{installationLabel: b.installation, ownerLabel: b.owner.ID}
}

func (b *backend) ownFilter() client.Filters {
	return make(client.Filters).Add("label", installationLabel+"="+b.installation)
}

func (b *backend) list(ctx context.Context, filters client.Filters) ([]holder, error) {
	listed, err := b.api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return nil, fmt.Errorf("list Docker's containers: %w", err)
	}
	var found []holder
	for _, item := range listed.Items {
		if len(item.Names) > 0 {
			running := item.State == container.StateRunning || item.State == container.StatePaused
			found = append(found, holder{item.ID, strings.TrimPrefix(item.Names[0], "/"), item.ImageID, item.Labels, running})
		}
	}
	return found, nil
}

// keptUnder returns an id's kept containers, oldest first. There are two only
// if a move to a new one was cut short, and then the newer has all the files.
func (b *backend) keptUnder(ctx context.Context, id string) ([]holder, error) {
	found, err := b.list(ctx, b.ownFilter().Add("label", idLabel+"="+id))
	found = slices.DeleteFunc(found, func(c holder) bool { return !c.kept() })
	slices.SortFunc(found, func(a, b holder) int { return cmp.Compare(a.generation(), b.generation()) })
	return found, err
}

// discard removes a container by its name, which spares one that has been kept since it was listed.
func (b *backend) discard(ctx context.Context, c holder) error {
	_, err := b.api.ContainerRemove(ctx, c.name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) && mentions(err, "in progress") {
		err = b.await(ctx, c.name, container.WaitConditionRemoved)
	}
	if volume := c.labels[workspaceLabel]; err == nil && volume != "" {
		_, err = b.api.VolumeRemove(ctx, volume, client.VolumeRemoveOptions{})
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove the container %s: %w", c.name, err)
	}
	if c.labels[snapshotLabel] != "" { // which it has from its image
		b.images.collect(ctx)
	}
	return nil
}

// kill returns once a container has stopped.
func (b *backend) kill(ctx context.Context, c holder) error {
	_, err := b.api.ContainerKill(ctx, c.id, client.ContainerKillOptions{})
	if err == nil || errdefs.IsConflict(err) { // it had stopped, or was about to
		err = b.await(ctx, c.id, container.WaitConditionNotRunning)
	}
	if err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("stop the container %s: %w", c.name, err)
	}
	return nil
}

func (b *backend) await(ctx context.Context, id string, condition container.WaitCondition) error {
	wait := b.api.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: condition})
	select {
	case <-wait.Result:
		return nil
	case err := <-wait.Error:
		return err
	}
}

// verdictTime is how long the engine gets to notice that a container has ended.
const verdictTime = 10 * time.Second

// ranOutOfMemory tells whether its memory limit ended a container whose streams have closed.
func (b *backend) ranOutOfMemory(id string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), verdictTime)
	defer cancel()
	if b.await(ctx, id, container.WaitConditionNotRunning) != nil {
		return false
	}
	found, err := b.api.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	return err == nil && found.Container.State != nil && found.Container.State.OOMKilled
}

// sweep removes what this installation's dead owners left. What cannot be
// removed yet stays for the next sweep, and is no reason to refuse work.
func (b *backend) sweep(ctx context.Context) {
	found, _ := b.list(ctx, b.ownFilter())
	for _, c := range found {
		if !c.kept() && !b.dir.Alive(c.labels[ownerLabel]) {
			_ = b.discard(ctx, c)
		}
	}
	unused, _ := b.api.VolumeList(ctx, client.VolumeListOptions{Filters: b.ownFilter().Add("dangling", "true")})
	for _, volume := range unused.Items {
		if volume.Name != b.guest.volume && !b.dir.Alive(volume.Labels[ownerLabel]) {
			_, _ = b.api.VolumeRemove(ctx, volume.Name, client.VolumeRemoveOptions{})
		}
	}
	_ = b.dir.SweepEmpty() // the native backend's owners leave records that it needs
	b.sweepCopies(ctx)
	b.images.collect(ctx)
}

package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// A snapshot always has a tag, held or released, which keeps `docker image prune` off it.
// The tag ends in the snapshot's id, since the engine chooses its image's id only at the commit.
// One that does not end in such an id belongs to a snapshot that is stored under its image's id.
const (
	// snapshotLabel holds the installation that a snapshot belongs to.
	snapshotLabel        = "agent-spaces.snapshot"
	snapshotRepositories = "agent-spaces-snapshots/"
	heldTag              = "held-"
	releasedTag          = "released-"
	// untaggedGrace is far more than the engine takes between making an image and tagging it.
	untaggedGrace = 10 * time.Minute
)

// tagPrefix returns how this installation's tags of one kind begin.
func (i *images) tagPrefix(kind string) string {
	return fmt.Sprintf("%s%.8x:%s", snapshotRepositories, sha256.Sum256([]byte(i.installation)), kind)
}

// inspect finds an image by the engine's id, or by a snapshot's.
func (i *images) inspect(ctx context.Context, id string) (client.ImageInspectResult, error) {
	if !sandbox.IsSnapshotID(id) {
		return i.api.ImageInspect(ctx, id)
	}
	found, err := i.api.ImageInspect(ctx, i.tagPrefix(heldTag)+id)
	if errdefs.IsNotFound(err) {
		return i.api.ImageInspect(ctx, i.tagPrefix(releasedTag)+id)
	}
	return found, err
}

// commit saves a container's files as a snapshot. The result has the engine's id for its image.
func (i *images) commit(ctx context.Context, containerID, id string) (sandbox.Image, error) {
	source, err := i.api.ContainerInspect(ctx, containerID, client.ContainerInspectOptions{})
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("inspect the container to snapshot: %w", err)
	}
	base, err := i.api.ImageInspect(ctx, source.Container.Image)
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("inspect the image under a snapshot: %w", err)
	}
	config := snapshotConfig(source.Container.Config, base.InspectResponse)
	config.Labels[snapshotLabel] = i.installation

	// The engine finishes a commit even if the request is cancelled. So wait for it, or the image would leak.
	detached := context.WithoutCancel(ctx)
	tag := i.tagPrefix(heldTag) + id
	made, err := i.api.ContainerCommit(detached, containerID,
		client.ContainerCommitOptions{Reference: tag, Config: config})
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("commit a snapshot: %w", err)
	}
	found, err := i.api.ImageInspect(ctx, made.ID)
	if err != nil {
		return sandbox.Image{}, errors.Join(fmt.Errorf("inspect a new snapshot: %w", err), i.untag(detached, tag))
	}
	snapshot := describeImage("", found.InspectResponse)
	snapshot.Size = max(0, snapshot.Size-base.Size)
	return snapshot, nil
}

// snapshotConfig keeps the base image's settings and none of the container's.
// The engine fills whatever is left out from the container, so each of its
// variables and labels is overwritten, and an entry point displaces its command.
func snapshotConfig(own *container.Config, base image.InspectResponse) *container.Config {
	config := &container.Config{Entrypoint: []string{"/bin/sh"}, Labels: map[string]string{}}
	if base.Config != nil {
		config.Env = slices.Clone(base.Config.Env)
	}
	for _, variable := range own.Env {
		name, _, _ := strings.Cut(variable, "=")
		if !slices.ContainsFunc(config.Env, func(kept string) bool { return strings.HasPrefix(kept, name+"=") }) {
			config.Env = append(config.Env, name+"=")
		}
	}
	for label := range own.Labels {
		config.Labels[label] = ""
	}
	return config
}

// ownSnapshots lists the held and the released alike.
func (i *images) ownSnapshots(ctx context.Context) ([]image.Summary, error) {
	own := make(client.Filters).Add("label", snapshotLabel+"="+i.installation)
	found, err := i.api.ImageList(ctx, client.ImageListOptions{All: true, Filters: own})
	if err != nil {
		return nil, fmt.Errorf("list the snapshots in Docker: %w", err)
	}
	return found.Items, nil
}

func (i *images) tagsOfKind(tags []string, kind string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		return !strings.Contains(tag, i.tagPrefix(kind))
	})
}

// snapshotID returns the id of the snapshot that holds an image by a tag.
func (i *images) snapshotID(imageID, tag string) string {
	if _, id, _ := strings.Cut(tag, i.tagPrefix(heldTag)); sandbox.IsSnapshotID(id) {
		return id
	}
	return imageID
}

func (i *images) Snapshots(ctx context.Context) (ids []string, err error) {
	all, err := i.ownSnapshots(ctx)
	for _, snapshot := range all {
		for _, tag := range i.tagsOfKind(snapshot.RepoTags, heldTag) {
			ids = append(ids, i.snapshotID(snapshot.ID, tag))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// heldImages returns the engine's ids for the images of the held snapshots.
func (i *images) heldImages(ctx context.Context) (ids []string, err error) {
	all, err := i.ownSnapshots(ctx)
	for _, snapshot := range all {
		if len(i.tagsOfKind(snapshot.RepoTags, heldTag)) > 0 {
			ids = append(ids, snapshot.ID)
		}
	}
	return ids, err
}

func (i *images) RemoveSnapshot(ctx context.Context, id string) error {
	found, err := i.inspect(ctx, id)
	if errdefs.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("look up snapshot %s: %w", id, err)
	}
	stillHeld := false
	for _, held := range i.tagsOfKind(found.RepoTags, heldTag) {
		if i.snapshotID(found.ID, held) != id { // the engine may give equal snapshots one image
			stillHeld = true
			continue
		}
		// With a second tag, the first can go even while containers use the image.
		released := strings.Replace(held, ":"+heldTag, ":"+releasedTag, 1)
		_, err := i.api.ImageTag(ctx, client.ImageTagOptions{Source: found.ID, Target: released})
		if err == nil {
			err = i.untag(ctx, held)
		}
		if err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("release snapshot %s: %w", id, err)
		}
	}
	if !stillHeld {
		// There may be no pin, and a sweep retries a failure.
		_, _ = i.api.ContainerRemove(ctx, i.pinName(found.ID), client.ContainerRemoveOptions{Force: true})
		i.pruneReleased(ctx)
	}
	return nil
}

// pruneReleased frees the released snapshots that no container or image uses. The engine
// refuses the others, which wait for the next call.
func (i *images) pruneReleased(ctx context.Context) {
	for freed := true; freed; {
		freed = false
		all, _ := i.ownSnapshots(ctx)
		for _, snapshot := range all {
			isParent := slices.ContainsFunc(all,
				func(other image.Summary) bool { return other.ParentID == snapshot.ID })
			if isParent || !i.isReleased(snapshot) {
				continue
			}
			// By id, an image with children is refused, where by tag it would only lose the tag.
			_, err := i.api.ImageRemove(ctx, snapshot.ID, client.ImageRemoveOptions{PruneChildren: true})
			freed = freed || err == nil && snapshot.ParentID != ""
		}
	}
}

func (i *images) isReleased(snapshot image.Summary) bool {
	tags := realNames(snapshot.RepoTags)
	if len(tags) == 0 {
		return time.Since(time.Unix(snapshot.Created, 0)) > untaggedGrace
	}
	return len(i.tagsOfKind(tags, releasedTag)) == len(tags)
}

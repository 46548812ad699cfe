package docker

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/protocol"
)

// copyLabel, on a copy of an image, holds the id of the original.
const copyLabel = "agent-spaces.copy-of"

// usableImage returns the image to make a container of. What is written under
// an image's VOLUME would escape snapshots and the disk limit, and a container
// cannot decline it, so such an image is copied once without.
func (b *backend) usableImage(ctx context.Context, id string) (image.InspectResponse, error) {
	found, err := b.images.inspect(ctx, id)
	if errdefs.IsNotFound(err) || errdefs.IsInvalidArgument(err) {
		return image.InspectResponse{}, protocol.Errorf(protocol.CodeImageNotFound,
			"image %q not found in Docker; see: spaces image ls", id)
	}
	if err == nil {
		err = b.images.checkPlatform(ctx, id, found.Os, found.Architecture)
	}
	if err != nil || found.Config == nil || len(found.Config.Volumes) == 0 {
		return found.InspectResponse, err
	}
	if id, err = b.copyWithoutVolumes(ctx, found.InspectResponse); err != nil {
		return image.InspectResponse{}, fmt.Errorf("copy image %s without its volumes: %w", found.ID, err)
	}
	found, err = b.api.ImageInspect(ctx, id)
	return found.InspectResponse, err
}

var dockerfileQuoter = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", " ")

func (b *backend) copyWithoutVolumes(ctx context.Context, original image.InspectResponse) (string, error) {
	b.copying.Lock()
	defer b.copying.Unlock()
	if id, err := b.copyOf(ctx, original.ID); id != "" || err != nil {
		return id, err
	}
	changes := []string{fmt.Sprintf("LABEL %s=%s %s=%s", installationLabel, b.installation, copyLabel, original.ID)}
	for _, variable := range original.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		changes = append(changes,
			fmt.Sprintf(`ENV "%s"="%s"`, dockerfileQuoter.Replace(name), dockerfileQuoter.Replace(value)))
	}
	err := b.withIdleContainer(ctx, original.ID, nil, func(id string) error {
		files, err := b.api.ContainerExport(ctx, id, client.ContainerExportOptions{})
		if err != nil {
			return err
		}
		defer files.Close()
		job, err := b.api.ImageImport(ctx, client.ImageImportSource{Source: files, SourceName: "-"},
			"", client.ImageImportOptions{Changes: changes})
		if err != nil {
			return err
		}
		return followJob(job, func(jsonstream.Message) {})
	})
	if err != nil {
		return "", err
	}
	id, err := b.copyOf(ctx, original.ID)
	if err == nil && id == "" {
		err = errors.New("the engine did not keep the copy")
	}
	return id, err
}

func (b *backend) copyOf(ctx context.Context, original string) (string, error) {
	copies, err := b.api.ImageList(ctx, client.ImageListOptions{
		All: true, Filters: b.ownFilter().Add("label", copyLabel+"="+original),
	})
	if err != nil || len(copies.Items) == 0 {
		return "", err
	}
	return copies.Items[0].ID, nil
}

// sweepCopies removes the copies of images that are gone. The engine refuses while one is in use.
func (b *backend) sweepCopies(ctx context.Context) {
	copies, _ := b.api.ImageList(ctx, client.ImageListOptions{
		All: true, Filters: b.ownFilter().Add("label", copyLabel),
	})
	for _, item := range copies.Items {
		if _, err := b.api.ImageInspect(ctx, item.Labels[copyLabel]); errdefs.IsNotFound(err) {
			_, _ = b.api.ImageRemove(ctx, item.ID, client.ImageRemoveOptions{})
		}
	}
}

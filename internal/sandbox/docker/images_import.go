package docker

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// Import checks the whole archive before the engine sees any of it.
func (i *images) Import(
	ctx context.Context, source io.Reader, name string, progress sandbox.Progress,
) (sandbox.Image, error) {
	ref, err := parseName(name)
	if err != nil {
		return sandbox.Image{}, err
	}
	if _, tagged := ref.(reference.Tagged); !tagged {
		return sandbox.Image{}, protocol.Errorf(protocol.CodeValidation,
			"an imported image cannot be named by a digest, as %q is; use a tag", name)
	}
	archive, err := spoolArchive(ctx, source, progress)
	if err != nil {
		return sandbox.Image{}, err
	}
	defer archive.file.Close()
	name = reference.FamiliarString(ref)
	if archive.saved != nil {
		err = i.load(ctx, archive, name, progress)
	} else {
		err = i.importRoot(ctx, archive, name, progress)
	}
	if err != nil {
		return sandbox.Image{}, err
	}
	found, err := i.find(ctx, name)
	if err != nil {
		return sandbox.Image{}, err
	}
	made := describeImage(name, found)
	return made, i.recordProvided(made)
}

func (i *images) importRoot(
	ctx context.Context, archive *spooledArchive, name string, progress sandbox.Progress,
) error {
	engine, err := i.engineArchitecture(ctx)
	if err != nil {
		return err
	}
	if err := i.checkPlatform(ctx, name, "linux", archive.architecture(engine)); err != nil {
		return err
	}
	job, err := i.api.ImageImport(ctx, client.ImageImportSource{Source: archive.send(progress), SourceName: "-"},
		name, client.ImageImportOptions{})
	return awaitImport(ctx, name, job, err)
}

func (i *images) load(ctx context.Context, archive *spooledArchive, name string, progress sandbox.Progress) error {
	if len(archive.saved) != 1 {
		return protocol.Errorf(protocol.CodeValidation,
			"the archive holds %d images; save one alone: docker save NAME", len(archive.saved))
	}
	saved, err := tarball.Image(func() (io.ReadCloser, error) { return io.NopCloser(archive.open()), nil }, nil)
	if err != nil {
		return damagedArchive(err)
	}
	config, err := saved.ConfigFile()
	if err != nil {
		return damagedArchive(err)
	}
	if err := i.checkPlatform(ctx, name, config.OS, config.Architecture); err != nil {
		return err
	}
	if config.Config.Labels[snapshotLabel] != "" {
		return protocol.Errorf(protocol.CodeValidation,
			"the archive holds a space's snapshot, which cannot become an image; "+
				"import what `docker export` writes instead")
	}
	entry := archive.saved[0]
	entry.RepoTags = []string{name}
	renamed, renaming := io.Pipe()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		renaming.CloseWithError(replaceManifest(renaming, archive.send(progress), tarball.Manifest{entry}))
	}()
	defer func() { _ = renamed.Close(); <-finished }()
	job, err := i.api.ImageLoad(ctx, renamed, client.ImageLoadWithQuiet(true))
	return awaitImport(ctx, name, job, err)
}

// replaceManifest copies a saved image without the names that it came with,
// which the engine would take away from the user's own images.
func replaceManifest(to io.Writer, from io.Reader, manifest tarball.Manifest) error {
	content, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	in, out := tar.NewReader(from), tar.NewWriter(to)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(addFile(out, savedManifest, content), out.Close())
		} else if err != nil {
			return err
		}
		switch path.Clean("/" + header.Name)[1:] {
		case savedManifest, "repositories", "index.json", "oci-layout":
			continue
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(out, in, header.Size); err != nil {
			return err
		}
	}
}

func awaitImport(ctx context.Context, name string, job io.ReadCloser, err error) error {
	if err == nil {
		err = followJob(job, func(jsonstream.Message) {})
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return protocol.Errorf(protocol.CodeValidation, "Docker refused the archive for %q: %v", shortName(name), err)
}

// Save hands an image of the user's Docker engine to use, as `docker save` writes it.
func Save(ctx context.Context, name string, use func(archive io.Reader) error) error {
	api, err := connect(ctx, "")
	if err != nil {
		return err
	}
	defer api.Close()
	found, err := newImages(api, "", "", nil).find(ctx, name)
	if isMissing(err) {
		return protocol.Errorf(protocol.CodeImageNotFound, "Docker has no image %q; see: docker images", name)
	} else if err != nil {
		return err
	}
	archive, err := api.ImageSave(ctx, []string{found.ID})
	if err != nil {
		return fmt.Errorf("save image %q from Docker: %w", name, err)
	}
	defer archive.Close()
	return use(archive)
}

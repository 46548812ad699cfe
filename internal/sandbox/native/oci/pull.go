package oci

import (
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/agent-spaces/spaces/protocol"
)

// Pull fetches an image for this machine from a registry, with the user's Docker credentials.
func (s *Store) Pull(ctx context.Context, ref string, progress Progress) (Image, error) {
	return s.run(ctx, ref, progress, "pull it again, and push it again if that fails too", func(j *job) (Image, error) {
		source, err := name.ParseReference(j.name)
		if err != nil {
			return Image{}, protocol.Errorf(protocol.CodeValidation,
				"%q is not a name that a registry serves: %v", ref, err)
		}
		image, err := j.pull(ctx, source)
		return image, registryError(err, j.name, source.Context().RegistryStr())
	})
}

func (j *job) pull(ctx context.Context, source name.Reference) (Image, error) {
	j.progress("resolving", 0, 0)
	repository := source.Context()
	credentials, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return Image{}, protocol.Errorf(protocol.CodeUnauthorized,
			"cannot read the Docker credentials for %s (%v); mend Docker's config.json, "+
				"or point DOCKER_CONFIG at another directory", repository.RegistryStr(), err)
	}
	puller, err := remote.NewPuller(remote.WithAuth(credentials))
	if err != nil {
		return Image{}, err
	}
	found, err := puller.Get(ctx, source)
	if err != nil {
		return Image{}, err
	}
	manifest, err := j.manifestForThisMachine(found.Manifest, func(child v1.Descriptor) ([]byte, error) {
		found, err := puller.Get(ctx, repository.Digest(child.Digest.String()))
		if err != nil {
			return nil, err
		}
		return found.Manifest, nil
	})
	if err != nil {
		return Image{}, err
	}
	return j.installManifest(ctx, "downloading", manifest,
		func(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
			content, err := puller.Layer(ctx, repository.Digest(digest.String()))
			if err != nil {
				return nil, err
			}
			return content.Compressed()
		})
}

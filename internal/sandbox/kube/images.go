package kube

import (
	"context"
	"io"
	"slices"

	"github.com/distribution/reference"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// images belong to the nodes, which pull them as pods need them.
type images struct{ allowed []string }

// Resolve checks only the form of a name, which is then its own id.
func (images) Resolve(_ context.Context, name string) (string, error) {
	if name == sandbox.HostImage {
		return "", protocol.Errorf(protocol.CodeImageNotFound,
			"image %q is the native backend's; on Kubernetes, name one in a registry", name)
	}
	if _, err := reference.ParseNormalizedNamed(name); err != nil {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "image %q not found: %v", name, err)
	}
	return name, nil
}

func (i images) Provided(defaultImage string) sandbox.Catalog {
	return provided{
		images{slices.Concat(i.allowed, []string{defaultImage, sandbox.StandardImage, sandbox.DesktopImage})},
	}
}

// provided keeps a key from the other images that a node has, or that the pull secrets open.
type provided struct{ images }

func (p provided) Resolve(ctx context.Context, name string) (string, error) {
	id, err := p.images.Resolve(ctx, name)
	if err == nil && !sandbox.MatchesImage(p.allowed, name) {
		return "", protocol.Errorf(protocol.CodeImageNotFound,
			"image %q is not among those that this server offers; its operator can add it to --allowed-images", name)
	}
	return id, err
}

func noImages(verb string) error {
	return unsupported(
		"the Kubernetes backend cannot %s images; its nodes pull the one that a space names from its registry", verb)
}

func (images) List(context.Context) ([]sandbox.Image, error) { return nil, noImages("list") }

func (images) Config(context.Context, string) (sandbox.ImageConfig, error) {
	return sandbox.ImageConfig{}, noImages("inspect")
}

func (images) Pull(context.Context, string, sandbox.Progress) (sandbox.Image, error) {
	return sandbox.Image{}, noImages("pull")
}

func (images) Import(context.Context, io.Reader, string, sandbox.Progress) (sandbox.Image, error) {
	return sandbox.Image{}, noImages("import")
}

func (images) Remove(context.Context, string) error { return noImages("remove") }

func (images) Snapshots(context.Context) ([]string, error) { return nil, nil }

func (images) RemoveSnapshot(context.Context, string) error { return nil }

package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// images are the engine's own, which the docker command sees too.
type images struct {
	api          *client.Client
	dir          datadir.Dir
	installation string
	// progress reports the standard image's build on first use, and standard configures it.
	progress sandbox.Progress
	standard BuildOptions
	// building holds a token during that build.
	building chan struct{}
	// architecture is the engine's, once it has been asked.
	architecture atomic.Pointer[string]
}

func newImages(api *client.Client, dir datadir.Dir, installation string, progress sandbox.Progress) *images {
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	return &images{api: api, dir: dir, installation: installation, progress: progress, building: make(chan struct{}, 1)}
}

// Resolve builds the standard image if it is wanted and missing.
func (i *images) Resolve(ctx context.Context, name string) (string, error) {
	found, err := i.find(ctx, name)
	if isMissing(err) && sameName(name, sandbox.StandardImage) {
		found, err = i.buildOnce(ctx)
	}
	if err == nil {
		err = i.checkPlatform(ctx, name, found.Os, found.Architecture)
	}
	if err != nil {
		return "", err
	}
	return found.ID, nil
}

// find returns the image that has a name, and never a snapshot.
func (i *images) find(ctx context.Context, name string) (image.InspectResponse, error) {
	if name == sandbox.HostImage {
		return image.InspectResponse{}, protocol.Errorf(protocol.CodeImageNotFound,
			"image %q is made of this machine's own directories, which only the native backend can use; "+
				"on Docker, name no image to get %s, or see: spaces image ls",
			name, sandbox.StandardImage)
	}
	ref, err := parseName(name)
	if err != nil {
		return image.InspectResponse{}, protocol.Errorf(protocol.CodeImageNotFound,
			"image %q not found; see: spaces image ls", name)
	}
	found, err := i.api.ImageInspect(ctx, ref.String())
	if err != nil && !errdefs.IsNotFound(err) {
		return image.InspectResponse{}, fmt.Errorf("look up image %q in Docker: %w", name, err)
	}
	// The engine also matches a prefix of an id, so check that the image really has the name.
	hasName := slices.ContainsFunc(slices.Concat(found.RepoTags, found.RepoDigests),
		func(other string) bool { return sameName(name, other) })
	if !hasName || found.Config != nil && found.Config.Labels[snapshotLabel] != "" {
		return image.InspectResponse{}, notFound(name)
	}
	return found.InspectResponse, nil
}

func (i *images) Config(ctx context.Context, id string) (sandbox.ImageConfig, error) {
	config := sandbox.ImageConfig{Env: map[string]string{}}
	found, err := i.inspect(ctx, id)
	if errdefs.IsNotFound(err) {
		return config, protocol.Errorf(protocol.CodeImageNotFound, "%s has been removed; start from another image", id)
	}
	if err != nil || found.Config == nil {
		return config, err
	}
	for _, variable := range found.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		config.Env[name] = value
	}
	if found.Config.Labels[snapshotLabel] == "" { // a snapshot has those of the guest's container
		config.User, config.Workdir = found.Config.User, found.Config.WorkingDir
	}
	return config, nil
}

func notFound(name string) error {
	advice, _ := sandbox.HowToGet(name)
	return protocol.Errorf(protocol.CodeImageNotFound, "image %q not found; try: %s", name, advice)
}

func isMissing(err error) bool { return protocol.CodeOf(err) == protocol.CodeImageNotFound }

// parseName returns a reference with either a tag or a digest.
func parseName(name string) (reference.Named, error) {
	ref, err := reference.ParseDockerRef(name)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeValidation,
			"%q cannot name an image (%v); want a name such as python:3.13", name, err)
	}
	if name == sandbox.HostImage || strings.HasPrefix(reference.FamiliarName(ref), snapshotRepositories) {
		return nil, protocol.Errorf(protocol.CodeValidation, "the image name %q is reserved; choose another", name)
	}
	return ref, nil
}

func sameName(a, b string) bool {
	first, errFirst := reference.ParseDockerRef(a)
	second, errSecond := reference.ParseDockerRef(b)
	return errFirst == nil && errSecond == nil && first.String() == second.String()
}

func shortName(name string) string { return strings.TrimSuffix(name, ":latest") }

func (i *images) engineArchitecture(ctx context.Context) (string, error) {
	if known := i.architecture.Load(); known != nil {
		return *known, nil
	}
	version, err := i.api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return "", fmt.Errorf("ask Docker for its architecture: %w", err)
	}
	i.architecture.Store(&version.Arch)
	return version.Arch, nil
}

func (i *images) checkPlatform(ctx context.Context, name, system, architecture string) error {
	want, err := i.engineArchitecture(ctx)
	if err != nil {
		return err
	}
	system, architecture = cmp.Or(system, "linux"), cmp.Or(architecture, want)
	if system != "linux" || architecture != want {
		return protocol.Errorf(protocol.CodeValidation,
			"image %q is for %s/%s, the wrong architecture for this Docker engine; use one built for linux/%s",
			name, system, architecture, want)
	}
	return nil
}

func describeImage(name string, found image.InspectResponse) sandbox.Image {
	created, _ := time.Parse(time.RFC3339Nano, found.Created) // an image need not have a date
	return sandbox.Image{Name: shortName(name), ID: found.ID, Size: found.Size, CreatedAt: created}
}

func (i *images) List(ctx context.Context) ([]sandbox.Image, error) {
	all, err := i.api.ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Docker's images: %w", err)
	}
	var named []sandbox.Image
	for _, item := range all.Items {
		names := realNames(item.RepoTags)
		if len(names) == 0 {
			names = realNames(item.RepoDigests)
		}
		for _, name := range names {
			if item.Labels[snapshotLabel] == "" {
				named = append(named, sandbox.Image{
					Name: shortName(name), ID: item.ID, Size: item.Size, CreatedAt: time.Unix(item.Created, 0).UTC(),
				})
			}
		}
	}
	slices.SortFunc(named, func(a, b sandbox.Image) int { return cmp.Compare(a.Name, b.Name) })
	return named, nil
}

// realNames leaves out the placeholder that older engines give an image with no name.
func realNames(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.HasPrefix(name, "<none>") })
}

func (i *images) Remove(ctx context.Context, name string) error {
	if _, err := i.find(ctx, name); isMissing(err) {
		return protocol.Errorf(protocol.CodeImageNotFound, "image %q not found; see: spaces image ls", name)
	} else if err != nil {
		return err
	}
	ref, err := parseName(name)
	if err != nil {
		return err
	}
	err = i.untag(ctx, ref.String())
	if errdefs.IsConflict(err) {
		return protocol.Errorf(protocol.CodeConflict,
			"image %q is in use by a space, a server's pool or another container; "+
				"remove those first (docker ps -a --filter ancestor=%s)", name, name)
	}
	if err != nil {
		return fmt.Errorf("remove image %q from Docker: %w", name, err)
	}
	return i.forgetProvided(name)
}

// untag removes a name, and the image with its last one. It never forces, so
// the engine refuses while a container needs the image.
func (i *images) untag(ctx context.Context, name string) error {
	_, err := i.api.ImageRemove(ctx, name, client.ImageRemoveOptions{PruneChildren: true})
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// Package dockertest gives tests a real Docker backend.
package dockertest

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

// The variables that name an engine for tests, which is never the user's own
// by default, and an archive of a root filesystem with bash and python3.
const (
	HostVariable   = "SPACES_TEST_DOCKER_HOST"
	RootfsVariable = "SPACES_TEST_ROOTFS"
)

// GVisor is the name of that runtime in the test engine.
const GVisor = "runsc"

var must = expecttest.Must

// Host returns the test engine's address.
func Host(t testing.TB) string {
	t.Helper()
	host := os.Getenv(HostVariable)
	if host == "" {
		t.Skipf("needs a Docker engine in %s, which make test-all provides", HostVariable)
	}
	return host
}

// Client returns a client of the test engine.
func Client(t testing.TB) *client.Client {
	t.Helper()
	api, err := client.New(client.WithHost(Host(t)))
	must(t, err)
	t.Cleanup(func() { must(t, api.Close()) })
	return api
}

// Image returns the name of an image made of the test root filesystem. It
// stays in the test engine, for the tests of all packages to share.
func Image(t testing.TB, backend sandbox.Backend) string {
	t.Helper()
	return sandboxtest.ImportRootfs(t, backend, RootfsVariable)
}

// Options returns those of a backend on the test engine. An empty runtime is the engine's default.
func Options(t testing.TB, dir datadir.Dir, owner *datadir.Owner, runtime string) docker.Options {
	t.Helper()
	if runtime != "" {
		result, err := Client(t).Info(context.Background(), client.InfoOptions{})
		must(t, err)
		if _, ok := result.Info.Runtimes[runtime]; !ok {
			t.Skipf("needs the runtime %s in the test engine", runtime)
		}
	}
	return docker.Options{Dir: dir, Owner: owner, Host: Host(t), GuestPath: nativetest.GuestPath(t), Runtime: runtime}
}

// onTestImage is a backend whose default image needs no build.
type onTestImage struct {
	sandbox.Backend
	image string
}

func (b onTestImage) Traits() sandbox.Traits {
	traits := b.Backend.Traits()
	traits.DefaultImage = b.image
	return traits
}

// Under returns a function like Open, for another runtime.
func Under(runtime string) func(testing.TB, datadir.Dir, *datadir.Owner) sandbox.Backend {
	return func(t testing.TB, dir datadir.Dir, owner *datadir.Owner) sandbox.Backend {
		t.Helper()
		backend, err := docker.Open(context.Background(), Options(t, dir, owner, runtime))
		must(t, err)
		Purge(t, dir)
		t.Cleanup(func() { must(t, backend.Close()) })
		image := Image(t, backend)
		if runtime == GVisor {
			image = forOldGVisor(t, backend, image)
		}
		return onTestImage{backend, image}
	}
}

// Open returns a backend on the given directory, whose default image is Image.
// When the test ends it closes, and all that the directory has in the engine goes.
func Open(t testing.TB, dir datadir.Dir, owner *datadir.Owner) sandbox.Backend {
	t.Helper()
	return Under("")(t, dir, owner)
}

// Backend returns a backend on a data directory of its own.
func Backend(t testing.TB) sandbox.Backend {
	t.Helper()
	dir, err := datadir.Open(t.TempDir())
	must(t, err)
	return Open(t, dir, Owner(t, dir))
}

// Owner returns an owner that lives until the test ends.
func Owner(t testing.TB, dir datadir.Dir) *datadir.Owner {
	t.Helper()
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	return owner
}

// Installation returns the id that labels what a data directory has in the engine, if it has used one.
func Installation(t testing.TB, dir datadir.Dir) string {
	t.Helper()
	id, err := os.ReadFile(dir.Path("docker-installation"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return strings.TrimSpace(string(id))
}

// Purge removes all that a data directory has in the engine, when the test ends.
func Purge(t testing.TB, dir datadir.Dir) {
	t.Helper()
	api := Client(t)
	t.Cleanup(func() {
		if installation := Installation(t, dir); installation != "" {
			must(t, purge(context.Background(), api, installation))
		}
	})
}

func purge(ctx context.Context, api *client.Client, installation string) error {
	own := make(client.Filters).Add("label", "agent-spaces.installation="+installation)
	containers, err := api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: own})
	for _, item := range containers.Items {
		_, removeErr := api.ContainerRemove(ctx, item.ID,
			client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		err = cmp.Or(err, removeErr)
	}
	volumes, listErr := api.VolumeList(ctx, client.VolumeListOptions{Filters: own})
	for _, item := range volumes.Items {
		_, removeErr := api.VolumeRemove(ctx, item.Name, client.VolumeRemoveOptions{})
		err = cmp.Or(err, removeErr)
	}
	snapshots := make(client.Filters).Add("label", "agent-spaces.snapshot="+installation)
	snapshotsErr := removeImages(ctx, api, snapshots)
	copiesErr := removeImages(ctx, api, own)
	return cmp.Or(err, listErr, snapshotsErr, copiesErr)
}

// removeImages goes round until none is left, since children must go before their parents.
func removeImages(ctx context.Context, api *client.Client, filters client.Filters) error {
	for {
		found, err := api.ImageList(ctx, client.ImageListOptions{All: true, Filters: filters})
		removed := false
		for _, item := range found.Items {
			_, err = api.ImageRemove(ctx, item.ID, client.ImageRemoveOptions{Force: true})
			removed = removed || err == nil || errdefs.IsNotFound(err)
		}
		if !removed {
			return err
		}
	}
}

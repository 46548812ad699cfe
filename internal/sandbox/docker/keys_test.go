package docker_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAnOrdinaryKeyGetsOnlyTheImagesThatWereProvided(t *testing.T) {
	given, private, ctx := temporaryName(t), temporaryName(t), t.Context()
	backend, api := dockertest.Backend(t), dockertest.Client(t)
	usual := backend.Traits().DefaultImage
	dockertest.Derive(t, usual, private, map[string][]byte{"secret": nil})
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	must(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "file"}), archive.Close()))
	imported, err := backend.Images().Import(ctx, &packed, given, func(string, int64, int64) {})
	must(t, err)
	service, err := space.New(ctx, space.Options{Backend: backend})
	must(t, err)
	t.Cleanup(func() { must(t, service.Close(context.Background())) })

	ordinary, admin := space.Caller{KeyID: "ordinary"}, space.Caller{KeyID: "admin", Admin: true}
	try := func(caller space.Caller, image string) error {
		made, err := service.Scratch(ctx, caller, protocol.SpaceOptions{Image: image})
		if err == nil {
			_, err = service.Destroy(ctx, caller, made.ID())
		}
		return err
	}
	listed := func(caller space.Caller) (names []string) {
		all, err := service.Images().List(ctx, caller)
		must(t, err)
		for _, image := range all {
			names = append(names, image.Name)
		}
		return names
	}
	must(t, errors.Join(try(ordinary, usual), try(ordinary, "docker.io/library/"+given), try(admin, private)))
	got := listed(ordinary)
	if !slices.Contains(got, usual) || !slices.Contains(got, given) ||
		slices.Contains(got, private) || !slices.Contains(listed(admin), private) {
		t.Errorf("an ordinary key sees %q, and an admin %q", got, listed(admin))
	}

	id := specOf(t, backend, private).Image
	hex := strings.TrimPrefix(id, "sha256:")
	for _, name := range []string{
		private, "docker.io/library/" + private, id, hex, hex[:12],
		"spaces-test@" + id, given + "@" + id, usual + "@" + id,
	} {
		for _, err := range []error{try(ordinary, name), service.Images().Remove(ctx, ordinary, name)} {
			if protocol.CodeOf(err) != protocol.CodeImageNotFound {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}

	// The engine's owner gives a provided name to another image.
	_, err = api.ImageTag(ctx, client.ImageTagOptions{Source: private, Target: given})
	must(t, err)
	if err := try(ordinary, given); protocol.CodeOf(err) != protocol.CodeImageNotFound ||
		slices.Contains(listed(ordinary), given) {
		t.Errorf("after the name has moved: %v, %q", err, listed(ordinary))
	}
	_, err = api.ImageTag(ctx, client.ImageTagOptions{Source: imported.ID, Target: given})
	must(t, err)
}

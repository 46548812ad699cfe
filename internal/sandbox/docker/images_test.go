package docker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	registryname "github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

func noProgress(string, int64, int64) {}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, code protocol.Code, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != code || !strings.Contains(refusal.Message, text) {
		t.Errorf("got %v, want %s with %q", err, code, text)
	}
}

func engineForImages(t *testing.T) string {
	host := os.Getenv("SPACES_TEST_DOCKER_HOST")
	if host == "" {
		t.Skip("needs a Docker engine in SPACES_TEST_DOCKER_HOST, which make test-all provides")
	}
	return host
}

func openImages(t *testing.T) *images {
	api, err := connect(t.Context(), engineForImages(t))
	succeed(t, err)
	t.Cleanup(func() { _ = api.Close() })
	return newImages(api, datadir.Dir(t.TempDir()), rand.Text(), nil)
}

// freshName returns a name that no image has, and that none keeps after the test.
func freshName(t *testing.T, i *images, prefix string) string {
	name := prefix + "/" + strings.ToLower(rand.Text())
	t.Cleanup(func() { succeed(t, i.untag(context.Background(), name)) })
	return name
}

func oneFileRoot(t *testing.T, name, content string) []byte {
	packed, err := packOneFile(name, []byte(content))
	succeed(t, err)
	data, err := io.ReadAll(packed)
	succeed(t, err)
	return data
}

func importSmall(t *testing.T, i *images) sandbox.Image {
	made, err := i.Import(t.Context(), bytes.NewReader(oneFileRoot(t, "etc/id", rand.Text())),
		freshName(t, i, "spaces-test"), noProgress)
	succeed(t, err)
	return made
}

func imageFor(t *testing.T, architecture string) v1.Image {
	made, err := random.Image(64<<10, 2)
	succeed(t, err)
	config, err := made.ConfigFile()
	succeed(t, err)
	config.OS, config.Architecture = "linux", architecture
	made, err = mutate.ConfigFile(made, config)
	succeed(t, err)
	return made
}

func savedAs(t *testing.T, name string, image v1.Image) []byte {
	tag, err := registryname.NewTag(name)
	succeed(t, err)
	var saved bytes.Buffer
	succeed(t, tarball.Write(tag, image, &saved))
	return saved.Bytes()
}

// standOn makes a container that never runs.
func standOn(t *testing.T, i *images, config container.Config) (id string, remove func()) {
	if config.Cmd == nil {
		config.Cmd = []string{"true"}
	}
	made, err := i.api.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		Config: &config, HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	succeed(t, err)
	remove = func() {
		// It may be gone.
		_, _ = i.api.ContainerRemove(context.Background(), made.ID, client.ContainerRemoveOptions{Force: true})
	}
	t.Cleanup(remove)
	return made.ID, remove
}

func TestImagesAreFoundByNameAloneAndStayWhileInUse(t *testing.T) {
	i, ctx := openImages(t), t.Context()
	made := importSmall(t, i)
	if id, err := i.Resolve(ctx, made.Name); err != nil || id != made.ID {
		t.Errorf("resolved to %q, %v; want %s", id, err, made.ID)
	}
	all, err := i.List(ctx)
	if err != nil || !slices.ContainsFunc(all, func(listed sandbox.Image) bool {
		return listed.Name == made.Name && listed.ID == made.ID
	}) {
		t.Errorf("%s is not in %v, %v", made.Name, all, err)
	}
	hex := strings.TrimPrefix(made.ID, "sha256:")
	for _, name := range []string{made.ID, hex, hex[:12], "sha256:" + hex[:12], "", "../containers/json", "No Such"} {
		_, err := i.Resolve(ctx, name)
		wantRefusal(t, err, protocol.CodeImageNotFound, "not found")
		wantRefusal(t, i.Remove(ctx, name), protocol.CodeImageNotFound, "not found")
	}
	_, err = i.Resolve(ctx, sandbox.HostImage)
	wantRefusal(t, err, protocol.CodeImageNotFound, "only the native backend")

	_, removeContainer := standOn(t, i, container.Config{Image: made.ID})
	wantRefusal(t, i.Remove(ctx, made.Name), protocol.CodeConflict, "in use")
	removeContainer()
	succeed(t, i.Remove(ctx, made.Name))
	_, err = i.Resolve(ctx, made.Name)
	wantRefusal(t, err, protocol.CodeImageNotFound, "spaces image pull")
}

func TestImportOfASavedImageTakesNoOtherImagesName(t *testing.T) {
	i, ctx := openImages(t), t.Context()
	other, name := importSmall(t, i), freshName(t, i, "spaces-test")
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write(savedAs(t, other.Name+":latest", imageFor(t, runtime.GOARCH)))
	succeed(t, errors.Join(err, zipper.Close()))
	made, err := i.Import(ctx, &packed, name, noProgress)
	succeed(t, err)
	found, err := i.find(ctx, name)
	if err != nil || found.ID != made.ID || len(found.RootFS.Layers) != 2 {
		t.Errorf("want an image of 2 layers, got %+v, %v", found, err)
	}
	if id, err := i.Resolve(ctx, other.Name); err != nil || id != other.ID {
		t.Errorf("the name in the archive now gives %q, %v; want %s", id, err, other.ID)
	}
}

func TestImportRefusesABadArchiveAndMakesNothing(t *testing.T) {
	i := openImages(t)
	root := oneFileRoot(t, "etc/big", strings.Repeat("x", 4096))
	saved := savedAs(t, "unused:1", imageFor(t, runtime.GOARCH))
	var empty bytes.Buffer
	succeed(t, tar.NewWriter(&empty).Close())
	for title, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"cut in a file":       {root[:2000], "cut off"},
		"cut between entries": {root[:512+4096], "cut off"},
		"saved and cut":       {saved[:len(saved)/2], "cut off"},
		"no bytes":            {nil, "cut off"},
		"no entries":          {empty.Bytes(), "empty"},
		"not a tar":           {bytes.Repeat([]byte("text"), 500), "docker save"},
		"outside its root":    {oneFileRoot(t, "../outside", "x"), "outside its root"},
		"foreign image":       {savedAs(t, "unused:1", imageFor(t, "riscv64")), "wrong architecture"},
		"foreign programs": {
			oneFileRoot(t, "usr/bin/sh", "\x7fELF"+strings.Repeat("\x00", 14)+"\xf3\x00"), "wrong architecture",
		},
	} {
		t.Run(title, func(t *testing.T) {
			name := freshName(t, i, "spaces-test")
			_, err := i.Import(t.Context(), bytes.NewReader(c.archive), name, noProgress)
			wantRefusal(t, err, protocol.CodeValidation, c.want)
			_, err = i.find(t.Context(), name)
			wantRefusal(t, err, protocol.CodeImageNotFound, "not found")
		})
	}
	for _, name := range []string{sandbox.HostImage, i.tagPrefix(heldTag) + "x"} {
		_, err := i.Import(t.Context(), bytes.NewReader(root), name, noProgress)
		wantRefusal(t, err, protocol.CodeValidation, "reserved")
	}
}

func TestPullUsesTheUsersCredentialsAndKeepsOnlyWhatCanRun(t *testing.T) {
	i, ctx := openImages(t), t.Context()
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ada" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "unauthorized", http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	address := server.Listener.Addr().String()
	name := freshName(t, i, address)
	push := func(architecture string) {
		tag, err := registryname.NewTag(name)
		succeed(t, err)
		succeed(t,
			remote.Write(tag, imageFor(t, architecture),
				remote.WithAuth(&authn.Basic{Username: "ada", Password: "secret"})))
	}
	push(runtime.GOARCH)
	settings := t.TempDir()
	t.Setenv("DOCKER_CONFIG", settings)
	_, err := i.Pull(ctx, name, noProgress)
	wantRefusal(t, err, protocol.CodeImageNotFound, "docker login "+address)

	login := fmt.Appendf(nil, `{"auths": {%q: {"username": "ada", "password": "secret"}}}`, address)
	succeed(t, os.WriteFile(filepath.Join(settings, "config.json"), login, 0o600))
	var done, total int64
	pulled, err := i.Pull(ctx, name, func(_ string, d, t int64) { done, total = d, t })
	succeed(t, err)
	if done == 0 || done != total {
		t.Errorf("progress ended at %d of %d", done, total)
	}
	found, err := i.find(ctx, name)
	succeed(t, err)
	for _, spelling := range []string{name, found.RepoDigests[0]} {
		if id, err := i.Provided("").Resolve(ctx, spelling); err != nil || id != pulled.ID {
			t.Errorf("for an ordinary key %s gives %q, %v; want %s", spelling, id, err, pulled.ID)
		}
		_, err = newImages(i.api, datadir.Dir(t.TempDir()), "another", nil).Provided("").Resolve(ctx, spelling)
		wantRefusal(t, err, protocol.CodeImageNotFound, "not found")
	}
	_, err = i.Pull(ctx, name+":missing", noProgress)
	wantRefusal(t, err, protocol.CodeImageNotFound, "check the name")

	push("riscv64")
	_, err = i.Pull(ctx, name, noProgress)
	wantRefusal(t, err, protocol.CodeValidation, "architecture")
	if id, err := i.Resolve(ctx, name); err != nil || id != pulled.ID {
		t.Errorf("after a refused pull the name gives %q, %v; want %s", id, err, pulled.ID)
	}
}

func TestSnapshotsArePrivateAndFreedAfterWhatStandsOnThem(t *testing.T) {
	i, ctx := openImages(t), t.Context()
	const secret = "hunter2"
	source, removeSource := standOn(t, i, container.Config{
		Image: importSmall(t, i).ID, Env: []string{"TOKEN=" + secret},
		Cmd: []string{secret}, Labels: map[string]string{"owner": secret},
	})
	firstID, secondID := sandbox.NewSnapshotID(), sandbox.NewSnapshotID()
	first, err := i.commit(ctx, source, firstID)
	succeed(t, err)
	removeSource()
	if first.Size > 16<<10 { // containerd's store counts its metadata
		t.Errorf("a snapshot of no change has %d bytes", first.Size)
	}
	found, err := i.api.ImageInspect(ctx, first.ID)
	succeed(t, err)
	if config := fmt.Sprintf("%+v", *found.Config); strings.Contains(config, secret) {
		t.Errorf("the snapshot inherited its container's settings: %s", config)
	}
	alias := freshName(t, i, "spaces-test")
	_, err = i.api.ImageTag(ctx, client.ImageTagOptions{Source: first.ID, Target: alias})
	succeed(t, err)
	for _, name := range []string{firstID, first.ID, found.RepoTags[0], alias} {
		_, err := i.Resolve(ctx, name)
		wantRefusal(t, err, protocol.CodeImageNotFound, "not found")
	}
	all, err := i.List(ctx)
	if err != nil || slices.ContainsFunc(all, func(listed sandbox.Image) bool { return listed.ID == first.ID }) {
		t.Errorf("the snapshot is among %v, %v", all, err)
	}
	succeed(t, i.untag(ctx, alias))
	succeed(t, newImages(i.api, i.dir, "another", nil).RemoveSnapshot(ctx, firstID))

	want := func(held []string, stored int) {
		t.Helper()
		i.pruneReleased(ctx)
		ids, errHeld := i.Snapshots(ctx)
		all, errAll := i.ownSnapshots(ctx)
		succeed(t, errors.Join(errHeld, errAll))
		if !slices.Equal(ids, held) || len(all) != stored {
			t.Fatalf("%v held and %d stored, want %v and %d", ids, len(all), held, stored)
		}
	}
	want([]string{firstID}, 1)
	fork, removeFork := standOn(t, i, container.Config{Image: first.ID})
	succeed(t, i.RemoveSnapshot(ctx, firstID))
	want(nil, 1)
	_, err = i.commit(ctx, fork, secondID)
	succeed(t, err)
	removeFork()
	want([]string{secondID}, 2)
	succeed(t, i.RemoveSnapshot(ctx, secondID))
	want(nil, 0)
	succeed(t, i.RemoveSnapshot(ctx, secondID))
}

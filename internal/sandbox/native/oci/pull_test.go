package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/protocol"
)

const foreign = "s390x"

// newImage has one layer for each of layers, whose entries are parted by ", ".
func newImage(t *testing.T, architecture string, layers ...string) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Config: v1.Config{Env: []string{"PATH=/opt/bin", "PAIR=a=b"}},
	})
	must(t, err)
	for _, entries := range layers {
		archive := layertest.Tar(t, strings.Split(entries, ", ")...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(archive)), nil
		})
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	return image
}

func newIndex(t *testing.T, architectures ...string) (index v1.ImageIndex) {
	index = empty.Index
	for _, architecture := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        newImage(t, architecture, "arch="+architecture),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		})
	}
	return index
}

// A testRegistry wants the password that the test's Docker configuration holds.
type testRegistry struct {
	*httptest.Server
	host, dockerConfig string
	layersServed       atomic.Int32
	corrupt            atomic.Bool
}

func newRegistry(t *testing.T) *testRegistry {
	r, inner := &testRegistry{dockerConfig: t.TempDir()}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "ann" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if request.Method != http.MethodGet || !strings.Contains(request.URL.Path, "/blobs/") {
			inner.ServeHTTP(w, request)
			return
		}
		answer := httptest.NewRecorder()
		inner.ServeHTTP(answer, request)
		blob := answer.Body.Bytes()
		if isLayer := blob[0] == 0x1f; isLayer {
			r.layersServed.Add(1)
			if r.corrupt.Load() {
				blob[4]++ // gzip's timestamp, which only the digest covers
			}
		}
		_, _ = w.Write(blob)
	}))
	t.Cleanup(r.Close)
	r.host = r.Listener.Addr().String()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", r.dockerConfig)
	r.signIn(t, "secret")
	return r
}

func (r *testRegistry) signIn(t *testing.T, password string) {
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":"ann","password":%q}}}`, r.host, password)
	must(t, os.WriteFile(filepath.Join(r.dockerConfig, "config.json"), config, 0o600))
}

func (r *testRegistry) push(t *testing.T, tag string, image remote.Taggable) (ref string) {
	parsed, err := name.ParseReference(r.host + "/" + tag)
	must(t, err)
	must(t, remote.Push(parsed, image, remote.WithAuth(&authn.Basic{Username: "ann", Password: "secret"})))
	return r.host + "/" + tag
}

func TestPulledImagesShareTheirLayers(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	one := r.push(t, "app:1", newImage(t, runtime.GOARCH, "base=0, old=0", ".wh.old, top=1"))
	two := r.push(t, "app:2", newImage(t, runtime.GOARCH, "base=0, old=0", "top=2", "top=2"))
	for _, ref := range []string{one, two} {
		var done, total int64
		image, err := s.Pull(t.Context(), ref, func(step string, d, t int64) {
			if step == "downloading" {
				done, total = d, t
			}
		})
		if err != nil || image.Name != ref || done == 0 || done != total {
			t.Fatalf("Pull(%s) = %+v, %v, after %d of %d bytes", ref, image, err, done, total)
		}
	}
	if served := r.layersServed.Load(); served != 3 {
		t.Errorf("%d layers were downloaded, want 3", served)
	}
	first, second := use(t, s, one), use(t, s, two)
	wantFiles(t, first, "base=0", "top=1")
	if first.Env["PATH"] != "/opt/bin" || first.Env["PAIR"] != "a=b" {
		t.Errorf("Env = %v", first.Env)
	}
	a, errA := os.Stat(filepath.Join(first.Root, "base"))
	b, errB := os.Stat(filepath.Join(second.Root, "base"))
	must(t, errors.Join(errA, errB))
	if !os.SameFile(a, b) {
		t.Error("a shared layer's file is stored twice")
	}
	must(t, errors.Join(first.Close(), s.Remove(one)))
	wantStored(t, s, 1, 1, 2)
	wantFiles(t, second, "base=0", "old=0", "top=2")
}

func TestPullTakesThisMachinesPlatform(t *testing.T) {
	r, s, index := newRegistry(t), newStore(t), newIndex(t, foreign, runtime.GOARCH)
	digest, err := index.Digest()
	must(t, err)
	tagged := r.push(t, "multi", index)
	for _, ref := range []string{tagged, tagged + "@" + digest.String()} {
		_, err := s.Pull(t.Context(), ref, nil)
		must(t, err)
		wantFiles(t, use(t, s, ref), "arch="+runtime.GOARCH)
	}
}

func TestFailedPullSaysWhatToDoAndLeavesNothing(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	fails := func(ref string, code protocol.Code, text string) {
		t.Helper()
		_, err := s.Pull(t.Context(), ref, nil)
		wantError(t, err, code, text)
		wantStored(t, s, 0, 0, 0)
	}
	good := r.push(t, "good", newImage(t, runtime.GOARCH, "a=1", "b=2"))
	fails(r.host+"/none", protocol.CodeImageNotFound, "check its name and tag")
	fails(r.push(t, "other", newImage(t, foreign, "a=1")), protocol.CodeNotSupported, "is for linux/"+foreign)
	fails(r.push(t, "others", newIndex(t, foreign)), protocol.CodeNotSupported, "is for linux/"+foreign)
	fails(r.push(t, "escape", newImage(t, runtime.GOARCH, "l -> ../out", "l/a=1")),
		protocol.CodeValidation, "outside the root")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := s.Pull(ctx, good, func(step string, _, _ int64) {
		if step == "assembling" {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled pull: %v", err)
	}
	wantStored(t, s, 0, 0, 0)

	r.corrupt.Store(true)
	fails(good, protocol.CodeValidation, "is damaged")
	r.signIn(t, "wrong")
	fails(good, protocol.CodeUnauthorized, "docker login "+r.host)
	r.Close()
	fails(good, protocol.CodeUnavailable, "cannot reach "+r.host)
}

func TestPullsAndRemovalsMayRace(t *testing.T) {
	r, s := newRegistry(t), newStore(t)
	image := newImage(t, runtime.GOARCH, "a=1", "b=2")
	var group sync.WaitGroup
	for _, ref := range []string{r.push(t, "app:1", image), r.push(t, "app:2", image), r.push(t, "app:3", image)} {
		group.Go(func() {
			t.Run(ref, func(t *testing.T) {
				for range 10 {
					_, err := s.Pull(t.Context(), ref, nil)
					must(t, err)
					lease := use(t, s, ref)
					must(t, s.Remove(ref))
					wantFiles(t, lease, "a=1", "b=2")
					must(t, lease.Close())
				}
			})
		})
	}
	group.Wait()
	wantStored(t, s, 0, 0, 0)
}

package space_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/protocol"
)

// A testRegistry counts the manifests that it serves, and holds each back until gate is closed.
type testRegistry struct {
	host        string
	pulls       atomic.Int32
	asked, gate chan struct{}
}

func newRegistry(t *testing.T, config v1.Config, names ...string) *testRegistry {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	r := &testRegistry{asked: make(chan struct{}, 100), gate: make(chan struct{})}
	inner := ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/manifests/") {
			r.pulls.Add(1)
			r.asked <- struct{}{}
			select {
			case <-r.gate:
			case <-request.Context().Done():
			}
		}
		inner.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	image, err := mutate.Config(empty.Image, config)
	must(t, err)
	image, err = mutate.AppendLayers(image,
		static.NewLayer(layertest.Tar(t, "workspace/pulled=yes"), types.DockerUncompressedLayer))
	must(t, err)
	for _, each := range names {
		reference, err := name.ParseReference(r.host + "/" + each)
		must(t, err)
		must(t, remote.Write(reference, image))
	}
	return r
}

func TestAnAllowedImageIsPulledOnceHoweverManyAsk(t *testing.T) {
	r := newRegistry(t, v1.Config{}, "team/app", "other/app")
	f := start(t, space.Options{Images: catalog.Settings{AllowImages: []string{r.host + "/team/*"}}})
	create := func(ctx context.Context, caller space.Caller, image string) (space.Space, error) {
		return f.Create(ctx, caller, protocol.SpaceOptions{Image: r.host + "/" + image})
	}

	// The first to ask leaves, and that ends nobody else's wait.
	leaving, leave := context.WithCancel(t.Context())
	go func() {
		<-r.asked
		leave()
	}()
	if _, err := create(leaving, alice, "team/app"); err == nil {
		t.Fatal("got a space before its image had arrived")
	}
	var askers sync.WaitGroup
	for i := range 6 {
		askers.Go(func() {
			made, err := create(t.Context(), []space.Caller{alice, bob}[i%2], []string{"team/app", "team/app:latest"}[i/3])
			if err != nil {
				t.Error(err)
			} else if file, err := made.Files().Read(t.Context(), "pulled", ""); file.Content != "yes" {
				t.Errorf("got %+v, %v", file, err)
			}
		})
	}
	close(r.gate)
	askers.Wait()

	refused(t, errOf(create(t.Context(), admin, "other/app")), protocol.CodeImageNotFound, "other/app")
	refused(t, errOf(create(t.Context(), alice, "team/../other/app")), protocol.CodeImageNotFound, "other/app")
	if pulls := r.pulls.Load(); pulls != 1 {
		t.Errorf("the registry was asked %d times", pulls)
	}
	refused(t, errOf(create(t.Context(), alice, "team/absent")), protocol.CodeImageNotFound, "team/absent")
}

func TestAPullDoesNotHoldUpAShutdown(t *testing.T) {
	r := newRegistry(t, v1.Config{}, "app")
	f := start(t, space.Options{Images: catalog.Settings{AllowImages: []string{r.host + "/*"}}})
	ended := make(chan error)
	go func() { ended <- errOf(f.Create(t.Context(), alice, protocol.SpaceOptions{Image: r.host + "/app"})) }()
	<-r.asked
	f.closeNow()
	if err := <-ended; err == nil {
		t.Error("got a space from a service that had closed")
	}
}

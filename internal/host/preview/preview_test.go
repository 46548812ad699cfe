package preview_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

var must = expecttest.Must

func TestPreviewsNeedNoStoreAndNoAPI(t *testing.T) {
	dir, err := datadir.Open(machinetest.TempDir(t))
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	service, err := space.New(t.Context(), space.Options{Backend: nativetest.Open(t, dir, owner)})
	must(t, err)
	t.Cleanup(func() { must(t, service.Close(context.Background())) })
	scratch, err := service.Scratch(t.Context(), space.Caller{}, protocol.SpaceOptions{})
	must(t, err)

	handler := &preview.Handler{Service: service}
	made, err := handler.Create(t.Context(), scratch, protocol.PreviewOptions{Port: 8000}, "4000")
	must(t, err)
	expect := func(address string, code protocol.Code) {
		t.Helper()
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, address, nil))
		if got.Code != code.HTTPStatus() || !strings.HasPrefix(got.Body.String(), string(code)) {
			t.Errorf("%s: got %d %s, want %s", address, got.Code, got.Body, code)
		}
	}
	expect(made.URL, protocol.CodePortNotListening)
	expect(strings.Replace(strings.ToUpper(made.URL), ":4000", ".:4000", 1), protocol.CodePortNotListening)
	expect("http://localhost:4000/", protocol.CodeNotFound)
	_, err = service.Destroy(t.Context(), space.Caller{}, scratch.ID())
	must(t, err)
	expect(made.URL, protocol.CodeNotFound)
}

package client_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheSavedKeyGoesToItsOwnServerAlone(t *testing.T) {
	server := resttest.Start(t)
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{
		"XDG_DATA_HOME", "AGENT_SPACES_DATA_DIR", "AGENT_SPACES_BASE_URL", "AGENT_SPACES_API_KEY",
	} {
		t.Setenv(name, "")
	}
	dir, err := datadir.Default()
	must(t, err, os.MkdirAll(dir, 0o700),
		os.WriteFile(dir+"/admin.key", []byte(server.AdminKey+"\n"), 0o600),
		os.WriteFile(dir+"/server.url", []byte(server.URL+"\n"), 0o600))

	for _, own := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1) + "/"} {
		c, err := client.New(client.Options{BaseURL: own})
		must(t, err)
		_, err = c.GetSpace(t.Context(), "spc_none")
		wantCode(t, err, protocol.CodeSpaceNotFound)
	}
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	t.Setenv("AGENT_SPACES_BASE_URL", other.URL)
	if _, err := client.New(client.Options{}); !errors.Is(err, client.ErrNoAPIKey) {
		t.Errorf("another server: got %v", err)
	}

	t.Setenv("AGENT_SPACES_BASE_URL", server.URL)
	t.Setenv("AGENT_SPACES_API_KEY", "wrong")
	c, err := client.New(client.Options{})
	must(t, err)
	_, err = c.GetSpace(t.Context(), "spc_none")
	wantCode(t, err, protocol.CodeUnauthorized)
}

func TestAnotherProgramsAnswerIsAnErrorAndARedirectIsNotFollowed(t *testing.T) {
	target := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the key followed a redirect") }))
	defer target.Close()
	for name, handler := range map[string]http.Handler{
		"a redirect": http.RedirectHandler(target.URL, http.StatusTemporaryRedirect),
		"a web page": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html></html>")
		}),
		"other JSON": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }),
	} {
		server := httptest.NewServer(handler)
		c, err := client.New(client.Options{BaseURL: server.URL, APIKey: "secret"})
		must(t, err)
		_, getErr := c.GetSpace(t.Context(), "spc_1")
		_, readErr := c.ReadFile(t.Context(), "spc_1", "a")
		for _, err := range []error{getErr, readErr} {
			if err == nil || !strings.Contains(err.Error(), "check the base URL") {
				t.Errorf("%s: got %v", name, err)
			}
		}
		server.Close()
	}
}

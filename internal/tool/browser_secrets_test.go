package tool_test

import (
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheBrowserTrustsTheHostOfASecretAndStillVerifiesOthers(t *testing.T) {
	machinetest.Browser(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "signed in:", r.Header.Get("X-Key") == "the-value")
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	// httptest's certificate is for these names, which lead to loopback here.
	names, port := []string{"example.com", "other.example.com"}, server.URL[strings.LastIndex(server.URL, ":"):]
	setUp := space.Options{Backend: nativetest.Backend(t)}
	setUp.Secrets.Local = []egress.Secret{
		{Name: "env:KEY", Value: "the-value", Header: "X-Key: {}", Hosts: []string{names[0] + port}},
	}
	setUp.Rules.Network.RootCAs = x509.NewCertPool()
	setUp.Rules.Network.RootCAs.AddCert(server.Certificate())
	service, _ := sandboxtest.NewService(t, setUp, names...)
	options := protocol.SpaceOptions{Secrets: map[string]string{"KEY": "env:KEY"}}
	options.PolicyOverrides.Network.AllowedDomains = []string{names[1] + port}
	created, err := service.Scratch(t.Context(), space.Caller{}, options)
	if err != nil {
		t.Fatal(err)
	}
	s := surfer{T: t, runner: tool.Runner{Space: local.New(service, space.Caller{}).Wrap(created), MaxText: 6000}}
	s.use("browser_navigate", "url", "https://"+names[0]+port).shows("signed in: true")
	s.use("browser_navigate", "url", "https://"+names[1]+port).fails("ERR_CERT_AUTHORITY_INVALID")
}

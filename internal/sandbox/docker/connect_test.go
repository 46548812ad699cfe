package docker

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestConnectFindsTheEngineAsTheDockerCommandDoes(t *testing.T) {
	engine := httptest.NewUnstartedServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") }))
	engine.Config.ErrorLog = log.New(io.Discard, "", 0)
	engine.StartTLS()
	defer engine.Close()
	host, absent := "tcp://"+engine.Listener.Addr().String(), "unix://"+t.TempDir()+"/s"
	settings, id := t.TempDir(), fmt.Sprintf("%x", sha256.Sum256([]byte("far")))
	certificates := filepath.Join("contexts", "tls", id, "docker")
	for path, content := range map[string][]byte{
		"config.json": []byte(`{"currentContext": "far"}`),
		filepath.Join("contexts", "meta", id, "meta.json"): fmt.Appendf(nil,
			`{"Endpoints": {"docker": {"Host": %q}}}`, host),
		filepath.Join(certificates, "ca.pem"): pem.EncodeToMemory(&pem.Block{
			Type: "CERTIFICATE", Bytes: engine.Certificate().Raw,
		}),
	} {
		path = filepath.Join(settings, path)
		succeed(t, os.MkdirAll(filepath.Dir(path), 0o700))
		succeed(t, os.WriteFile(path, content, 0o600))
	}
	for title, c := range map[string]struct {
		env       map[string]string
		wantError string
	}{
		"the current context": {},
		"TLS from variables": {
			env: map[string]string{
				"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1",
				"DOCKER_CERT_PATH": filepath.Join(settings, certificates),
			},
		},
		"an unknown authority":  {map[string]string{"DOCKER_HOST": host, "DOCKER_TLS_VERIFY": "1"}, "certificate"},
		"an unknown context":    {map[string]string{"DOCKER_CONTEXT": "typo"}, "docker context ls"},
		"an engine that is off": {map[string]string{"DOCKER_HOST": absent}, "start Docker"},
		"a bad address":         {map[string]string{"DOCKER_HOST": "nonsense"}, "check DOCKER_HOST"},
	} {
		t.Run(title, func(t *testing.T) {
			t.Setenv("DOCKER_CONFIG", settings)
			for _, name := range []string{
				"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH",
			} {
				t.Setenv(name, c.env[name])
			}
			api, err := connect(t.Context(), "")
			if c.wantError != "" {
				wantRefusal(t, err, protocol.CodeUnavailable, c.wantError)
				return
			}
			succeed(t, err)
			defer api.Close()
			if api.ClientVersion() != "1.41" {
				t.Errorf("speaks version %s, want the engine's 1.41", api.ClientVersion())
			}
		})
	}
}

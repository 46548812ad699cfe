package space_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A tool fetches from the registry at $URL, and then uses what it got.
type tool struct{ needs, fetch, use, want string }

// works checks that a tool fails and names the host while that is not allowed, and succeeds once it is.
func (r registry) works(t *testing.T, tool tool) {
	if _, err := exec.LookPath(tool.needs); err != nil {
		t.Skipf("needs %s on PATH", tool.needs)
	}
	service, _ := sandboxtest.NewService(t, space.Options{Backend: nativetest.Backend(t)}, registryHost)
	f := &fixture{Service: service, t: t}
	env := map[string]string{
		"URL": "https://" + r.authority, "CA": r.certificate,
		"PIP_DISABLE_PIP_VERSION_CHECK": "1", "NPM_CONFIG_UPDATE_NOTIFIER": "false",
	}
	for _, name := range []string{"CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"} {
		env[name] = "/tmp/ca"
	}
	created, err := f.Scratch(t.Context(), alice, protocol.SpaceOptions{Env: env})
	must(t, err)
	f.prints(created.ID(), `echo "$CA" >/tmp/ca`, "")

	for _, allowed := range []string{"other.test", r.authority} {
		event := f.run(created.ID(), script(tool.fetch)).Events[0]
		if event.Success || event.TimedOut || !slices.ContainsFunc(event.BlockedHosts,
			func(host string) bool { return strings.HasPrefix(host, registryHost) }) {
			t.Errorf("without the rule: %+v", event)
		}
		var update protocol.SpaceUpdate
		update.PolicyOverrides.Network.AllowedDomains = []string{allowed}
		must(t, errOf(f.space(created.ID()).Update(t.Context(), update)))
	}
	f.prints(created.ID(), "{ "+tool.fetch+"; } >&2 && "+tool.use, tool.want+"\n")
}

func TestEverydayToolsReachAnAllowedHostOverTLS(t *testing.T) {
	r := startRegistry(t)
	for name, tool := range map[string]tool{
		"curl":               {"curl", "curl -fsSo got $URL/hello", "cat got", "hello"},
		"curl with no proxy": {"curl", "curl --noproxy '*' -fsSo got $URL/hello", "cat got", "hello"},
		"fetch": {
			"node", "node -e 'fetch(process.env.URL + `/hello`).then(r => r.text()).then(console.log)' >got",
			"head -1 got", "hello",
		},
		"git": {"git", "git clone $URL/probe", "cat probe/file", "cloned"},
		"npm": {
			"npm", "npm install --no-audit --registry $URL egress-probe && npm install -g --registry $URL egress-probe",
			`node -e 'require("egress-probe")' && egress-probe`, "installed\ninstalled",
		},
	} {
		t.Run(name, func(t *testing.T) { r.works(t, tool) })
	}
}

func TestPipInstallsIntoTheSpaceAndNotTheHost(t *testing.T) {
	const system = "/usr/bin/python3"
	if err := exec.Command(system, "-c", "import pip, venv, ensurepip").Run(); err != nil {
		t.Skipf("needs %s with pip and venv (python3-pip, python3-venv)", system)
	}
	r := startRegistry(t)
	venv := nativetest.ToolchainDir(t)
	must(t, exec.Command(system, "-m", "venv", venv).Run())
	for name, path := range map[string]string{
		"the system's Python": "/usr/bin", "a read-only venv": venv + "/bin", "the one on PATH": os.Getenv("PATH"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("PATH", path+":/usr/bin:/bin")
			r.works(t, tool{
				"python3", "pip install --index-url $URL/simple egress-probe",
				"python3 -c 'import egress_probe'", "installed",
			})
			printed, _ := exec.Command("python3", "-B", "-c", "import egress_probe").CombinedOutput()
			if !strings.Contains(string(printed), "No module named") {
				t.Errorf("the host's Python says %q", printed)
			}
		})
	}
}

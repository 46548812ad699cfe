package examples

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestTheCodingAgentFindsThePatchesThatPass(t *testing.T) {
	archive, tools := os.Getenv("SPACES_TEST_ROOTFS"), os.Getenv("SPACES_TEST_TOOLS")
	if archive == "" || tools == "" {
		t.Skip("needs SPACES_TEST_ROOTFS and SPACES_TEST_TOOLS, which make test-all provides")
	}
	if os.Geteuid() != 0 || exec.Command("dpkg-query", "-L", "git", "python3-tornado").Run() != nil {
		t.Skip("needs root, and Debian's git and python3-tornado")
	}
	packages, config, diffs := t.TempDir(), filepath.Join(t.TempDir(), "config.yaml"), t.TempDir()
	run(t, "examples/testdata/mirror", packages, "git", "python3-tornado")
	mirror := httptest.NewServer(http.FileServer(http.Dir(packages)))
	defer mirror.Close()

	// The base image knows only that mirror, whose name leads to loopback.
	expecttest.Must(t, os.WriteFile(config, []byte("network: {hosts: {mirror.test: 127.0.0.1}}"), 0o600))
	buildtest.Guest(t)
	server := clitest.Serve(t, nil, "--backend=native", "--config", config)
	run(t, buildtest.Spaces(t), "image", "import", "--backend=native", "--data-dir", server.DataDir, archive, "rootfs")
	_, err := server.Client().BuildImage(t.Context(), protocol.BuildOptions{Name: "base", Dockerfile: fmt.Sprintf(
		"FROM rootfs\nRUN rm -f /etc/apt/sources.list.d/* && "+
			"echo 'deb [trusted=yes] http://mirror.test:%d/ ./' > /etc/apt/sources.list",
		mirror.Listener.Addr().(*net.TCPAddr).Port,
	)}, nil, nil)
	expecttest.Must(t, err)

	t.Setenv("AGENT_SPACES_BASE_URL", server.URL)
	t.Setenv("AGENT_SPACES_API_KEY", clitest.AdminKey)
	t.Setenv("PYTHONPATH", "sdk/python/src")
	printed := run(t, filepath.Join(tools, "venv", "bin", "python"), "-B", "examples/coding-agent/agent.py", diffs, "base")
	results := slices.Sorted(strings.Lines(string(printed)))
	var patches []string
	for i, verdict := range strings.Fields("passed failed passed failed failed failed passed failed") {
		name := fmt.Sprintf("attempt-%d.diff", i+1)
		if want := name + " " + verdict + "\n"; len(results) != 8 || results[i] != want {
			t.Fatalf("want %q among:\n%s", want, printed)
		}
		diff, err := os.ReadFile(filepath.Join(diffs, name))
		_, added, _ := strings.Cut(string(diff), "-        if proto and proto not in permitted_protocols:\n+")
		if err != nil || added == "" || strings.Count(string(diff), "\n@@") != 1 || slices.Contains(patches, added) {
			t.Errorf("%s is not one change of its own: %v\n%s", name, err, diff)
		}
		patches = append(patches, added)
	}
}

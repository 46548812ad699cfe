package examples

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// run runs a command at the top of the repository, and returns its stdout.
func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Stderr = "..", &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, stdout, &stderr)
	}
	return stdout
}

func checkDemo(t *testing.T, bin string) {
	output := string(run(t, "make", "demo", "BIN="+bin))
	if !strings.Contains(output, "@@@@@@@@") || !strings.Contains(output, "@space in /workspace") {
		t.Errorf("no picture drawn in a space:\n%s", output)
	}
	if stopped := strings.Count(output, "✓"); stopped != 7 {
		t.Errorf("%d attempts were stopped, want 7:\n%s", stopped, output)
	}
}

func TestExamplesWorkAsDocumented(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, for the native backend")
	}
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3 on PATH")
	}
	t.Setenv("AGENT_SPACES_BACKEND", "native")
	bin := t.TempDir()
	run(t, "make", "build", "BIN="+bin)

	t.Run("demo", func(t *testing.T) {
		checkDemo(t, bin)
	})

	t.Run("demo on Docker", func(t *testing.T) {
		host, archive := os.Getenv("SPACES_TEST_DOCKER_HOST"), os.Getenv("SPACES_TEST_ROOTFS")
		if host == "" || archive == "" {
			t.Skip("needs SPACES_TEST_DOCKER_HOST and SPACES_TEST_ROOTFS, which make test-all provides")
		}
		spaces, image := filepath.Join(bin, "spaces"), fmt.Sprint("spaces-test-demo:", os.Getpid())
		t.Setenv("DOCKER_HOST", host)
		t.Setenv("AGENT_SPACES_DATA_DIR", t.TempDir())
		t.Setenv("AGENT_SPACES_BACKEND", "docker")
		t.Setenv("AGENT_SPACES_IMAGE", image)
		run(t, spaces, "image", "import", archive, image)
		defer run(t, spaces, "image", "rm", image)
		checkDemo(t, bin)
	})

	t.Run("flask-preview", func(t *testing.T) {
		if exec.Command("/usr/bin/python3", "-c", "import flask").Run() != nil ||
			exec.Command("curl", "--version").Run() != nil {
			t.Skip("needs curl, and python3-flask for /usr/bin/python3")
		}
		output := string(run(t, "examples/flask-preview/run", filepath.Join(bin, "spaces")))
		if !strings.Contains(output, ".localhost:") || !strings.Contains(output, "Served by space from /workspace") {
			t.Errorf("no page came from a space through a preview:\n%s", output)
		}
	})

	t.Run("csv-plot", func(t *testing.T) {
		if exec.Command("/usr/bin/python3", "-c", "import matplotlib, pandas").Run() != nil {
			t.Skip("needs python3-matplotlib and python3-pandas for /usr/bin/python3")
		}
		t.Setenv("AGENT_SPACES_DATA_DIR", t.TempDir())
		plot := filepath.Join(t.TempDir(), "plot.png")
		output := string(run(t, "examples/csv-plot/run", filepath.Join(bin, "spaces"), plot))
		if !strings.Contains(strings.Join(strings.Fields(output), " "), "sum 928 661.0") {
			t.Errorf("the sums of the columns are missing:\n%s", output)
		}
		saved, err := os.ReadFile(plot)
		if err == nil {
			_, err = png.Decode(bytes.NewReader(saved))
		}
		if err != nil {
			t.Error(err)
		}
	})

	t.Run("fix-a-bug", func(t *testing.T) {
		var result protocol.Run
		output := run(t, filepath.Join(bin, "spaces"), "run", "--data-dir", t.TempDir(), "examples/fix-a-bug.json")
		if err := json.Unmarshal(output, &result); err != nil {
			t.Fatal(err)
		}
		printed := map[string]string{}
		for _, event := range result.Events {
			printed[event.OperationID] = event.Stdout
		}
		if printed["before"] != "2\n" || printed["after"] != "2.5\n" {
			t.Errorf("want 2 before the edit and 2.5 after it, got %s", output)
		}
	})
}

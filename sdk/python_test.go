package sdk

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/sdk/sdktest"
)

func TestThePythonSDKsWheelWorks(t *testing.T) {
	interpreter := filepath.Join(sdktest.Tools(t), "venv", "bin", "python")
	t.Parallel()
	source, err := filepath.Abs("python")
	if err != nil {
		t.Fatal(err)
	}
	site := t.TempDir()
	python := func(t *testing.T, env []string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), interpreter, append([]string{"-B"}, args...)...)
		command.Dir, command.Env = t.TempDir(), append(env, "PYTHONPATH="+site)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%.200s: %v\n%s", command, err, output)
		}
	}
	python(t, os.Environ(), "-m", "pip", "install", "--disable-pip-version-check",
		"--no-index", "--no-deps", "--target", site, pack(t, "python", "*.whl"))

	server := sdktest.Start(t)
	small := sdktest.Start(t, resttest.WithService(func(options *space.Options) { options.Quotas.MaxSpaces = 1 }))
	t.Run("pytest", func(t *testing.T) {
		t.Parallel()
		env := append(server.Env(t, "pytest"), "SMALL_SERVER_URL="+small.URL,
			"SMALL_SERVER_KEY="+small.NewKey(t, "pytest"))
		python(t, env, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", filepath.Join(source, "tests"))
	})

	pages, err := filepath.Glob("../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	var examples []sdktest.Example
	for _, page := range append(pages, "../README.md") {
		examples = append(examples, server.Examples(t, page, "python")...)
	}
	examples = slices.DeleteFunc(examples, func(example sdktest.Example) bool {
		return !strings.Contains(example.Code, "agent_spaces")
	})
	if len(examples) == 0 {
		t.Fatal("the docs have no example that imports agent_spaces")
	}
	for _, example := range examples {
		t.Run(example.Name, func(t *testing.T) {
			t.Parallel()
			python(t, server.Env(t, example.Name), "-c", example.Code)
		})
	}
}

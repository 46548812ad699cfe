package sdk

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/sdk/sdktest"
)

// A nodeProject is a directory in which Node's tools run.
type nodeProject string

func (p nodeProject) path(names ...string) string {
	return filepath.Join(append([]string{string(p)}, names...)...)
}

func (p nodeProject) run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = string(p), env
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestThePackedTypeScriptSDKWorksOnNodeAndBun(t *testing.T) {
	modules := filepath.Join(sdktest.Tools(t), "node_modules")
	if _, err := exec.LookPath("bun"); err != nil {
		t.Skip("needs bun on PATH")
	}
	t.Parallel()
	server := sdktest.Start(t)
	project := nodeProject(t.TempDir())
	if err := os.WriteFile(project.path("package.json"), []byte(`{"type": "module"}`), 0o644); err != nil {
		t.Fatal(err)
	}
	project.run(t, nil, "npm", "install", "--prefix", ".", "--offline",
		"--no-audit", "--no-fund", pack(t, "typescript", "*.tgz"))

	err := os.CopyFS(string(project), os.DirFS("typescript/test"))
	pages, _ := filepath.Glob("../docs/*.md") // the pattern is well formed
	var examples []sdktest.Example
	for _, page := range append(pages, "../README.md", "typescript/README.md") {
		for _, example := range server.Examples(t, page, "ts") {
			// The others are code for a space.
			if strings.Contains(example.Code, "'@agent-spaces/sdk'") || strings.Contains(page, "typescript") {
				examples = append(examples, example)
				err = errors.Join(err, os.WriteFile(project.path(example.Name+".ts"), []byte(example.Code), 0o644))
			}
		}
	}
	if err != nil || len(examples) == 0 {
		t.Fatalf("%d examples, %v", len(examples), err)
	}
	project.run(t, nil, filepath.Join(modules, ".bin", "tsc"), "--typeRoots", filepath.Join(modules, "@types"))

	ignoreCase, err := filepath.Abs("testdata/dockerignore.json")
	if err != nil {
		t.Fatal(err)
	}

	// Bun runs the examples as they are written. Node 20 needs them compiled.
	for runtime, how := range map[string]struct {
		test        []string
		dir, suffix string
	}{
		"node": {[]string{"--test", "--test-timeout=300000"}, "built", ".js"},
		"bun":  {[]string{"test", "--timeout=300000"}, "", ".ts"},
	} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			small := resttest.Start(t,
				resttest.WithService(func(options *space.Options) { options.Quotas.MaxSpaces = 1 }))
			env := append(server.Env(t, runtime), "ONE_SPACE_URL="+small.URL, "ONE_SPACE_KEY="+small.AdminKey,
				"DOCKERIGNORE_CASE="+ignoreCase)
			t.Log(project.run(t, env, runtime, append(how.test, project.path("built", "all.test.js"))...))
			for _, example := range examples {
				t.Run(example.Name, func(t *testing.T) {
					t.Parallel()
					output := project.run(t, server.Env(t, runtime+"-"+example.Name),
						runtime, project.path(how.dir, example.Name+how.suffix))
					checkPrinted(t, example.Code, output)
				})
			}
		})
	}
}

// checkPrinted holds an example to its comments of the form "// prints TEXT".
func checkPrinted(t *testing.T, code, output string) {
	if strings.Contains(output, "success: false") {
		t.Errorf("an operation failed:\n%s", output)
	}
	for line := range strings.Lines(code) {
		_, promised, ok := strings.Cut(line, "// prints ")
		if ok && !strings.Contains(output, strings.TrimSpace(promised)) {
			t.Errorf("it did not print %s, but:\n%s", strings.TrimSpace(promised), output)
		}
	}
}

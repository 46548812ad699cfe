package sdk

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/sdk/sdktest"
)

func TestTheGoExampleWorksFromAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	server := sdktest.Start(t)
	clone, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	examples := server.Examples(t, "../docs/sdk-go.md", "go")
	if len(examples) != 1 {
		t.Fatalf("found %d examples, and know the output of one", len(examples))
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte(examples[0].Code), 0o600); err != nil {
		t.Fatal(err)
	}
	// With the checksums at hand, go does not ask the checksum database.
	sums, err := os.ReadFile("../go.sum")
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{"mod", "init", "example.com/user"},
		{
			"mod", "edit", "-require", "github.com/agent-spaces/spaces@v0.0.0",
			"-replace", "github.com/agent-spaces/spaces=" + clone,
		},
		{"build", "-mod=mod", "-o", "program"},
	} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, output)
		}
	}
	program := exec.CommandContext(t.Context(), filepath.Join(dir, "program"))
	program.Env = server.Env(t, "go")
	if output, err := program.CombinedOutput(); err != nil || string(output) != "42\n" {
		t.Errorf("the example printed %q: %v", output, err)
	}
}

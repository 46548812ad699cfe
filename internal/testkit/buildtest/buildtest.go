// Package buildtest builds this checkout's programs for tests.
package buildtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var (
	spaces = sync.OnceValues(func() (string, error) { return build("spaces") })
	guest  = sync.OnceValues(func() (string, error) { return build("spaces-guest") })
)

// Spaces returns the path of spaces, which it builds once.
func Spaces(t testing.TB) string {
	t.Helper()
	return must(t, spaces)
}

// Guest returns the path of spaces-guest, which it builds once, beside spaces.
func Guest(t testing.TB) string {
	t.Helper()
	return must(t, guest)
}

func must(t testing.TB, build func() (string, error)) string {
	t.Helper()
	program, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// build leaves a program in the checkout's cache. The tests of all packages
// share that file, so each replaces it by a rename.
func build(name string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output() //nolint:noctx // it serves all tests
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	program := filepath.Join(root, ".cache", "test", name)
	draft := fmt.Sprint(program, ".", os.Getpid())
	// Go does not link again where the output is up to date, and otherwise makes a new file.
	_ = os.Link(program, draft)
	defer os.Remove(draft) // a rename leaves both names of one file

	command := exec.Command("go", "build", "-o", draft, "./cmd/"+name) //nolint:noctx // likewise
	command.Dir, command.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return program, os.Rename(draft, program)
}

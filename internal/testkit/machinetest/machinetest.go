// Package machinetest lets a test declare what it needs of the machine, and skips it where that is missing.
package machinetest

import (
	"os/exec"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
)

// Long skips a test under -short, which is how `make test` runs. It marks those
// that drive a browser, and those too slow for that command's five minutes.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a browser or a long time, which make test-all provides")
	}
}

// Browser skips a test under -short, or unless Chromium and the other programs are on PATH.
func Browser(t testing.TB, others ...string) {
	t.Helper()
	Long(t)
	for _, program := range append([]string{"chromium"}, others...) {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s on PATH", program)
		}
	}
}

// TempDir is t.TempDir for a data directory. Spaces leave directories of mode 000
// there, such as overlayfs's work directory, which only root can remove as they are.
func TempDir(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() {
		if err := datadir.RemoveTree(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

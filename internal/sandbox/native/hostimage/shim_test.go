//go:build linux

package hostimage

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAShimsChildDoesNotHoldUpTheSearch(t *testing.T) {
	dir := t.TempDir()
	// The child lives until the directory is removed, and leaves a mark if it tires of that.
	const script = `#!/bin/sh
(for i in $(seq 300); do test -e "$0" || exit; sleep 0.1; done; touch "$0.awaited") &
echo /bin/sh`
	if err := os.WriteFile(filepath.Join(dir, "node"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	if got := behindShim(t.Context(), filepath.Join(dir, "node")); got != "/bin/sh" {
		t.Errorf("found %q", got)
	}
	if _, err := os.Stat(filepath.Join(dir, "node.awaited")); err == nil {
		t.Error("the search waited for the child")
	}
}

package sdk

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// pack returns the file that `make dist` makes of one SDK.
func pack(t *testing.T, sdk, pattern string) string {
	t.Helper()
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "make", "-C", "..",
		"dist", "PLATFORMS=", "SDKS="+sdk, "DIST="+dir).CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(files) != 1 {
		t.Fatalf("make dist wrote %q: %v\n%s", files, err, output)
	}
	return files[0]
}

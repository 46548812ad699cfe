package hosttar_test

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
)

func TestPackingFailsWithTheNamesOfAllThatItCannotRead(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755),
		os.Mkdir(dir+"/closed", 0), os.WriteFile(dir+"/locked", nil, 0))
	failed := make(chan error)
	go func() {
		// Root reads everything. The thread stays locked, and so ends with this goroutine.
		runtime.LockOSThread()
		const nobody = 65534
		_ = unix.Setfsuid(nobody) // anyone else needs no change
		failed <- hosttar.PackDir(io.Discard, dir, nil, nil)
	}()
	err := <-failed
	if err == nil || !strings.Contains(err.Error(), "closed") || !strings.Contains(err.Error(), "locked") {
		t.Errorf("got %v", err)
	}
}

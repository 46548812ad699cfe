package stress

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestWithNoCgroupsAServerNeedsItsFlagOnlyBeyondLoopback(t *testing.T) {
	d := serveOn(t, newDisk(t, "512M", 4096), asOrdinaryUser(t))
	event, err := d.api.Exec(t.Context(), d.create(), `test $HOME = /home/agent -a $PWD = /workspace || exit 9
		for i in 1 2 3; do dd if=/dev/zero of=/dev/null bs=400M count=100 & done; wait -n`)
	if err != nil || !event.OutOfMemory {
		t.Errorf("got %+v, %v", event, err)
	}
	d.end(syscall.SIGTERM)

	open := exec.CommandContext(t.Context(), os.DevNull, "serve", "--backend=native",
		"--data-dir", d.server.DataDir, "--listen", "0", "--preview-domain", "previews.test")
	d.server.Adjust(open)
	if printed, err := open.CombinedOutput(); err == nil || !strings.Contains(string(printed), "--allow-weak-limits") {
		t.Errorf("behind a proxy the server ended with %v, and printed %s", err, printed)
	}
}

package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemdFindsNoFaultInTheUnit(t *testing.T) {
	t.Parallel()
	need(t, "systemd-analyze")
	// It checks that the program exists, and only warns of most faults.
	unit := filepath.Join(t.TempDir(), "agent-spaces.service")
	must(t,
		os.WriteFile(unit,
			[]byte(strings.ReplaceAll(read(t, "agent-spaces.service"), "/usr/local/bin/spaces", "/bin/true")), 0o644))
	said, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(said), "agent-spaces.service") {
		t.Errorf("%v: %s", err, said)
	}
}

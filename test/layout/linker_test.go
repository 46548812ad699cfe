package layout

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

// If any linked function may call a method by its name or index, the linker must keep every
// exported method of every type in use. That adds 10 MB, mostly from the providers' SDKs and Kubernetes.
func TestTheLinkerCanDropUnusedMethods(t *testing.T) {
	machinetest.Long(t)
	build := exec.Command("go", "build", "-ldflags=-s -dumpdep", "-o", os.DevNull, module+"cmd/spaces")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	edges, err := build.CombinedOutput()
	if err != nil || !strings.Contains(string(edges), "-> main.main") {
		t.Fatalf("go build did not list what it linked: %v\n%.2000s", err, edges)
	}
	for edge := range strings.Lines(string(edges)) {
		// The first is the cause. Later ones may be linked only because of it.
		if strings.Contains(edge, "<ReflectMethod>") {
			t.Fatalf("spaces links a function that finds methods by reflection, as text/template does: %s", edge)
		}
	}
}

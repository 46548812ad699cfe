package cli_test

import (
	"os/exec"
	"strings"
	"testing"
)

// withoutNamespaces returns the same user, in a user namespace that can have no more inside it.
func (u *user) withoutNamespaces() *user {
	if exec.Command("unshare", "--user", "--map-root-user", "true").Run() != nil {
		u.Skip("needs unshare on PATH, and user namespaces")
	}
	// Each user namespace has a limit of its own, so the machine's is left alone.
	const inside = `echo 0 >/proc/sys/user/max_user_namespaces && exec "$0" "$@"`
	u.write("confined", "#!/bin/sh\nexec unshare --user --map-root-user sh -c '"+inside+"' '"+u.program+"' \"$@\"\n")
	changed := u.with()
	changed.program = u.dir + "/confined"
	return changed
}

type verdict struct{ Backend, Why, Isolation string }

func (u *user) wantBackend(backend, why string, flags ...string) verdict {
	u.Helper()
	found := decodeLines[verdict](u.run(append([]string{"doctor", "--json"}, flags...)...).exits(0))[0]
	if found.Backend != backend || !strings.Contains(found.Why, why) {
		u.Errorf("doctor %q found %+v, want %s and %q", flags, found, backend, why)
	}
	return found
}

func TestAutoTakesNativeElseDockerElseExplainsBoth(t *testing.T) {
	u := newUser(t)
	u.wantBackend("native", "first choice")
	u.withoutNamespaces().run("exec", "--", "true").exits(125, "native: ", "docker: cannot reach Docker")
	u.withoutNamespaces().feed(`{"operations": []}`, "run", "-").exits(1, "native: ", "docker: cannot reach Docker")
	u, image := u.withEngine()
	u.withoutNamespaces().wantBackend("docker", "native does not work here", "--image", image)
	u.withoutNamespaces().run("exec", "--image", image, "--", "echo", "ran").exits(0).prints("ran\n")
	u.wantBackend("docker", "setting", "--backend", "docker", "--image", image)
	u.run("exec", "--backend", "docker", "--image", "host", "--", "true").exits(125, "only the native backend")
	u.wantNoOwners()
}

func TestARuntimeIsUsedOrRefusedButNeverDropped(t *testing.T) {
	u := newUser(t)
	u.run("exec", "--runtime", "runsc", "--", "true").exits(125, "cannot reach Docker")
	u.run("exec", "--runtime", "runsc", "--backend", "native", "--", "true").exits(125, "needs the Docker backend")
	u.run("exec", "--runtime", "runsc", "--remote", "--", "true").exits(125, "spaces serve --runtime")
	u, image := u.withEngine()
	u.run("exec", "--runtime", "typo", "--image", image, "--", "true").exits(125, "typo")
	found := u.wantBackend("docker", "runsc", "--runtime", "runsc", "--image", image)
	if !strings.Contains(found.Isolation, "gVisor") {
		t.Errorf("isolation is %q, want gVisor", found.Isolation)
	}
}

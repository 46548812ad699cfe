package native_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestConformance(t *testing.T) { sandboxtest.Run(t, nativetest.Open) }

func TestJavaScriptAndTypeScriptCells(t *testing.T) { sandboxtest.RunJavaScript(t, nativetest.Open) }

func TestRealClientsUseSecretsWithNoSetUp(t *testing.T) { sandboxtest.RunClients(t, nativetest.Open) }

var must = expecttest.Must

func start(t *testing.T, backend sandbox.Backend) sandbox.Sandbox {
	t.Helper()
	box, err := backend.Start(t.Context(), "test", sandbox.Spec{
		Image: sandbox.HostImage, Limits: protocol.DefaultLimits(),
	})
	must(t, err)
	t.Cleanup(func() { must(t, box.Stop(context.Background())) })
	return box
}

func output(t *testing.T, box sandbox.Sandbox, script string) string {
	t.Helper()
	var printed strings.Builder
	_, err := box.Guest().Exec(t.Context(), guestclient.Command{Script: script, Stdout: &printed, Stderr: &printed})
	must(t, err)
	return strings.TrimSpace(printed.String())
}

// rerun runs tests of this executable in a child process, as another user if one is given.
func rerun(t *testing.T, user *syscall.Credential, pattern string, env ...string) {
	t.Helper()
	rerunThrough(t, nil, &syscall.SysProcAttr{Credential: user}, pattern, env...)
}

// rerunThrough is rerun, with a command that ends by running its arguments.
func rerunThrough(t *testing.T, wrapper []string, attr *syscall.SysProcAttr, pattern string, env ...string) {
	t.Helper()
	// The checkout and the build cache may be closed to that user.
	dir, err := os.MkdirTemp("", "spaces-rerun-")
	must(t, err)
	t.Cleanup(func() { must(t, datadir.RemoveTree(dir)) })
	must(t, os.Chmod(dir, 0o777))
	self, err := os.Executable()
	must(t, err)
	for name, source := range map[string]string{"test": self, "guest": nativetest.GuestPath(t)} {
		content, err := os.ReadFile(source)
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o755)))
	}
	argv := append(wrapper, filepath.Join(dir, "test"), "-test.v", "-test.run", pattern)
	child := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	child.Dir, child.SysProcAttr = dir, attr
	child.Env = append([]string{
		"PATH=/usr/bin:/bin", "HOME=" + dir, "TMPDIR=" + dir, nativetest.PrebuiltGuest + "=" + filepath.Join(dir, "guest"),
	}, env...)
	printed, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(printed), "--- PASS") || strings.Contains(string(printed), "--- SKIP") {
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^ *(=== RUN|--- PASS).*\n`).ReplaceAll(printed, nil))
	}
}

// An ordinary user with no cgroup gets the weakest means: one uid, rlimits and a watched disk.
func TestAnOrdinaryUserPassesConformance(t *testing.T) {
	machinetest.Long(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root, to change user")
	}
	rerun(t, &syscall.Credential{Uid: 4321, Gid: 4321}, "^TestConformance$")
}

func TestTheWorkloadHasItsOwnNamespacesAndIsNotTheHostsRoot(t *testing.T) {
	box := start(t, nativetest.Backend(t))
	for _, kind := range []string{"user", "mnt", "pid", "ipc", "uts", "net", "cgroup"} {
		host, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		inside := output(t, box, "readlink /proc/self/ns/"+kind)
		if inside == host || !strings.HasPrefix(inside, kind+":") {
			t.Errorf("%s: the host has %s and the space %s", kind, host, inside)
		}
	}
	mapped := output(t, box, `while read -r _ host _; do echo "<$host>"; done < /proc/self/uid_map`)
	if strings.Contains(mapped, "<0>") || mapped == "" {
		t.Errorf("the space has the host's ids %s", mapped)
	}
	if got := output(t, box, "grep -E '^(CapBnd|Seccomp):' /proc/self/status | cut -f2"); got != "0000000000000000\n2" {
		t.Errorf("got %q", got)
	}
}

func TestTheWorkloadsTimersAreAsPreciseAsUsual(t *testing.T) {
	if got := output(t, start(t, nativetest.Backend(t)), "cat /proc/self/timerslack_ns"); got != "50000" {
		t.Errorf("the timer slack is %s ns", got)
	}
}

func TestANewSpaceOwnsItsDirectories(t *testing.T) {
	const want = "agent:agent 755\nagent:agent 755\nagent:agent 1777"
	if got := output(t, start(t, nativetest.Backend(t)), "stat -c '%U:%G %a' /workspace ~ /tmp"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADescriptorThatTheCallerLeftOpenLeadsNowhere(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(filepath.Join(dir, "secret"), nil, 0o644)))
	fd, err := syscall.Open(dir, syscall.O_RDONLY, 0)
	must(t, err)
	const leaked = 200
	must(t, errors.Join(syscall.Dup3(fd, leaked, 0), syscall.Close(fd)))
	defer syscall.Close(leaked)

	box := start(t, nativetest.Backend(t))
	if got := output(t, box, "ln -s /proc/self/fd/200 out; ls out/ 2>/dev/null"); got != "" {
		t.Errorf("the space sees %q", got)
	}
	if _, err := box.Guest().Exec(t.Context(), guestclient.Command{Script: "ls", Dir: "/workspace/out"}); err == nil {
		t.Error("a command started in the host's directory")
	}
}

func TestAMissingGuestIsExplained(t *testing.T) {
	dir, err := datadir.Open(t.TempDir())
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	_, err = native.Open(t.Context(), native.Options{Dir: dir, Owner: owner, GuestPath: dir.Path("missing")})
	if err == nil || !strings.Contains(err.Error(), "beside spaces") {
		t.Errorf("got %v", err)
	}
	must(t, owner.Release())
}

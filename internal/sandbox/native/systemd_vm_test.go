//go:build linux && vm

package native_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
)

// TestSystemd plays a login: the user's own systemd runs in its delegated
// cgroup, and spaces starts from a cgroup that the user cannot write to. It
// rearranges /run and the cgroups, so it runs only in the throwaway VM.
func TestSystemd(t *testing.T) {
	const uid, runtimeDir = 65534, "/run/user/65534"
	if os.Geteuid() == uid {
		backend := nativetest.Backend(t)
		own, err := os.ReadFile("/proc/self/cgroup")
		if traits := backend.Traits(); err != nil || traits.WeakLimits() || !strings.Contains(string(own), ".scope/") {
			t.Fatalf("in %s with %+v: %v", own, traits, err)
		}
		got := output(t, start(t, backend), "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/pids.max")
		if got != "1073741824\n512" {
			t.Errorf("the space's limits are %q", got)
		}
		return
	}
	if _, err := os.Stat("/run/vm/busybox"); err != nil {
		t.Fatal("this test runs only in test/in-cgroup2-vm")
	}

	const manager = "/sys/fs/cgroup/vm.slice/user@65534.service"
	must(t,
		errors.Join(os.MkdirAll("/run/systemd/system", 0o755),
			os.MkdirAll(runtimeDir, 0o755), os.Mkdir(manager, 0o755)))
	for _, path := range []string{
		runtimeDir, manager, manager + "/cgroup.procs",
		manager + "/cgroup.subtree_control", manager + "/cgroup.threads",
	} {
		must(t, os.Chown(path, uid, uid))
	}
	// On a real machine the system's manager moves a process between these two
	// for the user's. Here the user may do so directly.
	must(t, os.Chown("/sys/fs/cgroup/vm.slice/cgroup.procs", uid, uid))
	group, err := os.Open(manager)
	must(t, err)
	defer group.Close()

	user, env := &syscall.Credential{Uid: uid, Gid: uid}, "XDG_RUNTIME_DIR="+runtimeDir
	systemd := exec.Command("/lib/systemd/systemd", "--user", "--unit=basic.target", "--log-target=console")
	systemd.Env, systemd.Dir, systemd.Stderr = []string{env, "HOME=" + runtimeDir}, "/", os.Stderr
	systemd.SysProcAttr = &syscall.SysProcAttr{Credential: user, UseCgroupFD: true, CgroupFD: int(group.Fd())}
	must(t, systemd.Start())
	defer func() { _, _ = systemd.Process.Kill(), systemd.Wait() }()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		_, err := os.Stat(runtimeDir + "/systemd/private")
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("systemd did not start: %v", err)
		}
	}
	rerun(t, user, "^TestSystemd$", env)
}

package dockertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

// An Engine belongs to one test, which may prune it, restart it and cut its power.
// It has the shared engine's image store, and its files are on a loop device.
type Engine struct {
	t              *testing.T
	dir, namespace string
	daemon         *exec.Cmd
}

// PrivateEngine starts one, which stands in for the shared engine until the test ends.
func PrivateEngine(t *testing.T) *Engine {
	t.Helper()
	shared, err := Client(t).Info(t.Context(), client.InfoOptions{})
	must(t, err)
	_, noDaemon := exec.LookPath("dockerd")
	runsc, noGVisor := exec.LookPath(GVisor)
	_, noBridge := os.Stat("/sys/class/net/docker0")
	if os.Geteuid() != 0 || noDaemon != nil || noGVisor != nil || noBridge == nil {
		t.Skip("needs root, dockerd and runsc, on a machine with no docker0 bridge, which a second engine would delete")
	}
	dir, err := os.MkdirTemp("", "spaces-docker.") //nolint:usetesting // the path of a socket must be short
	must(t, err)
	e := &Engine{t: t, dir: dir, namespace: "spaces-" + rand.Text()[:8]}
	t.Cleanup(func() {
		e.stop()
		must(t, os.RemoveAll(dir))
	})
	snapshotter := strings.Contains(fmt.Sprint(shared.Info.DriverStatus), "io.containerd.snapshotter")
	must(t, os.WriteFile(e.path("daemon.json"), fmt.Appendf(nil,
		`{"features": {"containerd-snapshotter": %v}, "userland-proxy": `+
			`false, "runtimes": {%q: {"path": %q, "runtimeArgs": ["--network=none"]}}}`,
		snapshotter, GVisor, runsc), 0o600))
	must(t, os.Mkdir(e.path("data"), 0o700))
	e.run("mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1", e.path("disk"), "512M")
	t.Setenv(HostVariable, "unix://"+e.path("docker.sock"))
	e.start()
	return e
}

func (e *Engine) path(name string) string { return filepath.Join(e.dir, name) }

func (e *Engine) run(argv ...string) {
	e.t.Helper()
	//nolint:noctx // clean-ups use it too
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		e.t.Fatalf("%q: %v\n%s", argv, err, output)
	}
}

// Docker runs that command on the engine.
func (e *Engine) Docker(args ...string) {
	e.t.Helper()
	e.run(append([]string{"docker", "--host", Host(e.t)}, args...)...)
}

func (e *Engine) start() {
	e.t.Helper()
	// The journal is written only when somebody asks, so that no timer saves what was not synced.
	e.run("mount", "-o", "loop,commit=600,noinit_itable", e.path("disk"), e.path("data"))
	//nolint:noctx // stop ends it
	e.daemon = exec.Command("dockerd", "--config-file",
		e.path("daemon.json"), "--host", Host(e.t), "--pidfile", e.path("pid"),
		"--data-root", e.path("data"), "--exec-root", e.path("exec"),
		"--containerd-namespace", e.namespace, "--containerd-plugins-namespace", e.namespace+"-plugins",
		"--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none")
	must(e.t, e.daemon.Start())
	api := Client(e.t)
	expecttest.Polling(50*time.Millisecond, time.Minute)(e.t, "the private engine answers", func() bool {
		_, err := api.Info(context.Background(), client.InfoOptions{})
		return err == nil
	})
}

func (e *Engine) stop() {
	e.t.Helper()
	if e.daemon != nil && e.daemon.Process != nil {
		_ = e.daemon.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = e.daemon.Wait()
	}
	// The engine leaves mounts behind, such as that of the host's network namespace.
	mounts, err := os.ReadFile("/proc/self/mounts")
	must(e.t, err)
	for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], e.dir+"/") {
			e.run("umount", fields[1])
		}
	}
}

// CutPower starts the engine again on what has reached its disk by now.
func (e *Engine) CutPower() {
	e.t.Helper()
	e.run("cp", "--sparse=always", e.path("disk"), e.path("copy"))
	e.stop()
	must(e.t, os.Rename(e.path("copy"), e.path("disk")))
	must(e.t, os.RemoveAll(e.path("exec")))
	e.start()
}

// Restart stops the engine in order, and starts it again.
func (e *Engine) Restart() {
	e.t.Helper()
	e.stop()
	e.start()
}

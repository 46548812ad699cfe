package kube_test

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed testdata/knock.py
var knock string

// Every test's namespace enforces Pod Security's baseline.
func TestAPodIsAsAskedAndTakesOrdersOnlyFromItsHost(t *testing.T) {
	s := newSite(t)
	class := s.options.Namespace
	kubetest.Kubectl(t,
		fmt.Sprintf(
			`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": %q}, "handler": "runc"}`,
			class), "create", "-f", "-")
	t.Cleanup(func() { s.kubectl("delete", "runtimeclass", class) })
	s.options.RuntimeClass, s.options.PullSecrets = class, []string{"registry"}
	s.options.NodeSelector = map[string]string{"kubernetes.io/os": "linux"}
	s.options.Tolerations = []kube.Toleration{{Key: "spaces"}}
	backend := s.open()
	plain := s.start(backend, "plain")
	s.spec.Sudo, s.spec.Root = true, true
	root := s.start(backend, "root")

	got := s.pod("plain",
		"{.spec.runtimeClassName} {.spec.imagePullSecrets[0].name} {.spec.nodeSelector} "+
			"{.spec.tolerations[0]} {.spec.containers[0].resources.limits}")
	want := class +
		` registry {"kubernetes.io/os":"linux"} {"key":"spaces","operator":"Exists"} ` +
		`{"cpu":"1","ephemeral-storage":"5Gi","memory":"1Gi"}`
	if got != want {
		t.Errorf("the pod has %s\nwant %s", got, want)
	}
	plain.expect("ls /var/run/secrets 2>/dev/null; env | grep -e KUBERNETES -e KEPT; (: "+
		">> /dev/termination-log) 2>/dev/null && echo written; grep ^Seccomp: /proc/1/status", "Seccomp:\t2")
	root.expect("grep ^CapEff /proc/self/status; (: >> "+wire.PodGuest+
		") 2>/dev/null && echo written; cat /proc/1/environ 2>/dev/null", "CapEff:\t00000000000000fb")

	_, proxyPort, _ := net.SplitHostPort(wire.ProxyAddress)
	for from, other := range map[box]string{plain: "root", root: "plain"} {
		// All that the guest listens on is loopback.
		from.expect(`cat /proc/net/{tcp,udp}{,6} | grep -v -e ' 0100007F:' -e local_address`, "")
		from.expect(fmt.Sprintf("python3 - %s 53 %s <<'END'\n%sEND",
			s.pod(other, "{.status.podIP}"), proxyPort, knock), "shut")
	}
	if log := s.kubectl("logs", "--all-containers", s.podName("plain")); log != "" {
		t.Errorf("the pod logged %q", log)
	}

	// Even who may exec in the pod needs its key.
	s.kubectl("annotate", "--overwrite", "pod", s.podName("plain"), "agent-spaces/key=guess")
	must(t, plain.Keep(t.Context()))
	s.spec.Sudo, s.spec.Root = false, false
	_, err := backend.Start(t.Context(), "plain", s.spec)
	wantError(t, err, protocol.CodeUnavailable, "other settings")
	plain.expect("echo still here", "still here")
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestAnotherReplicaTakesOverAPodWithItsProcessesButNoCommand(t *testing.T) {
	s := newSite(t)
	s.options.StorageClass = kubetest.StorageClass(t, 1)
	first := s.startKept(s.open(), "shared")
	began, ended := make(chan struct{}, 1), make(chan error)
	go func() {
		_, err := first.Guest().Exec(t.Context(), guestclient.Command{
			Script: "setsid sleep 301 & echo; sleep 302",
			Stdout: writerFunc(func() { began <- struct{}{} }), Stderr: io.Discard,
		})
		ended <- err
	}()
	<-began

	s.options.OwnerID = "second"
	backend := s.open()
	if kept, err := backend.Kept(t.Context()); !slices.Equal(kept, []string{"shared"}) ||
		!s.inspect(backend, "shared").Running {
		t.Errorf("want one that runs, and got %q, %v", kept, err)
	}
	second := s.start(backend, "shared")
	if err := <-ended; !errors.Is(err, guestclient.ErrGone) {
		t.Errorf("the first connection's command ended with %v", err)
	}
	must(t, first.Stop(t.Context()))
	eventually(t, "only the background process is left", func() bool {
		left, err := second.try(sleepers)
		must(t, err)
		return left == "300"
	})

	must(t, second.Detach(t.Context()))
	third := s.start(backend, "shared")
	third.expect("cat f; "+sleepers, "mine\n300")

	s.kubectl("delete", "pod", s.podName("shared"), "--wait=false")
	<-third.Guest().Done()
	if got := s.inspect(backend, "shared"); got != (sandbox.Status{Reason: "its pod was deleted"}) {
		t.Errorf("after a deletion: %+v", got)
	}
	fourth := s.start(backend, "shared")
	fourth.expect("cat f; "+sleepers, "mine")
	must(t, fourth.Stop(t.Context()))
	if got := s.inspect(backend, "shared"); got != (sandbox.Status{Reason: "its pod ended or was deleted"}) {
		t.Errorf("after a stop: %+v", got)
	}

	s.spec.Limits.DiskMB = 8 << 10
	_, err := backend.Start(t.Context(), "shared", s.spec)
	wantError(t, err, protocol.CodeNotSupported, "cannot grow")
	must(t, backend.Remove(t.Context(), "shared"))
	s.awaitEmpty()
}

func TestWithNoVolumeFilesOutliveTheGuestButNotAnEviction(t *testing.T) {
	s := newSite(t)
	s.spec.Limits.MemoryMB = 128
	backend := s.open()
	first := s.startKept(backend, "brief")
	// The kernel takes the guest before these hogs, as cgroup v2 would take all.
	_, err := first.try(`touch /dev/shm/old; score=/proc/$$/oom_score_adj; until grep -q 1000 $score; do :; done
		echo 0 > $score; for i in 1 2 3 4; do python3 -c "import time; x=b'a'*(50<<20); time.sleep(60)" & done; wait`)
	if !errors.Is(err, guestclient.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
	must(t, first.Stop(t.Context()))
	second := s.start(backend, "brief")
	second.expect("cat f; ls -A /dev/shm; sleep 300 &", "mine")
	must(t, second.Stop(t.Context()))
	second = s.start(backend, "brief")
	second.expect("cat f; "+sleepers, "mine")

	changed := s.spec
	changed.ReadOnly = true
	_, err = backend.Start(t.Context(), "brief", changed)
	wantError(t, err, protocol.CodeNotSupported, "--storage-class")

	s.evict("brief")
	if got := s.inspect(backend, "brief"); !got.FilesLost || got.Running || !strings.Contains(got.Reason, "evicted") {
		t.Errorf("after an eviction: %+v", got)
	}
	<-second.Guest().Done()
	s.awaitEmpty()
	_, err = backend.Start(t.Context(), "brief", s.spec)
	wantError(t, err, protocol.CodeConflict, "lost")
}

func TestWhatADeadOwnerDidNotKeepEndsAndIsSwept(t *testing.T) {
	s := newSite(t)
	s.options.StorageClass = kubetest.StorageClass(t, 3)
	doomed := s.open()
	kept, temporary := s.startKept(doomed, "kept"), s.start(doomed, "temporary")
	must(t, errors.Join(kept.Guest().Close(), temporary.Guest().Close()))
	s.options.OwnerID = "living"
	s.start(s.open(), "living")
	eventually(t, "the temporary pod has ended by itself", func() bool {
		return s.pod("temporary", "{.status.phase}") == "Succeeded"
	})

	ids := func() string {
		return s.kubectl("get", "pods,pvc", "-o", "jsonpath={.items[*].metadata.annotations.agent-spaces/id}")
	}
	s.options.OwnerID, s.options.Alive = "next", func(owner string) bool { return owner == "living" }
	stranger := s.options
	stranger.Installation = "another"
	kubetest.Open(t, stranger)
	if got := s.pod("temporary", "{.status.phase}{.metadata.deletionTimestamp}"); got != "Succeeded" {
		t.Errorf("after another installation's sweep the pod is %q", got)
	}
	backend := s.open()
	eventually(t, "only the temporary pod and its claim are gone", func() bool {
		return ids() == "kept living kept living"
	})
	s.start(backend, "kept").expect(sleepers, "300")
}

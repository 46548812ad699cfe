package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

// insideOnly ends a script unless it runs in a space.
const insideOnly = "grep -qa spaces-guest /proc/1/cmdline && [ " +
	"$PWD = /workspace ] || { echo 'not in a space'; exit 99; }\n"

// sleepers prints the argument of each sleep process.
const sleepers = `cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ' | grep -o 'slee[p] [0-9][0-9]*' | cut -c7-`

const longTimeout = 2 * time.Minute

var must, eventually = expecttest.Must, expecttest.Polling(200*time.Millisecond, longTimeout)

func wantError(t testing.TB, err error, code protocol.Code, phrases ...string) {
	t.Helper()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(refusal.Message, phrase) {
			t.Errorf("the error %q does not say %q", refusal.Message, phrase)
		}
	}
}

// A site is a namespace for one test, which runs beside the others.
type site struct {
	*testing.T
	options kube.Options
	spec    sandbox.Spec
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteOf(t, kubetest.Options(t, kubetest.Namespace(t)))
}

func siteOf(t *testing.T, options kube.Options) *site {
	return &site{t, options, sandbox.Spec{Image: options.DefaultImage, Limits: protocol.DefaultLimits()}}
}

func (s *site) open() kube.Backend { return kubetest.Open(s, s.options) }

func (s *site) kubectl(args ...string) string {
	s.Helper()
	return kubetest.Kubectl(s, "", append([]string{"--namespace", s.options.Namespace}, args...)...)
}

// pod prints fields of an id's pod.
func (s *site) pod(id, fields string) string {
	s.Helper()
	return s.kubectl("get", "pods", "-o",
		`jsonpath={range .items[?(@.metadata.annotations.agent-spaces/id=="`+id+`")]}`+fields+"{end}")
}

func (s *site) podName(id string) string { return s.pod(id, "{.metadata.name}") }

func (s *site) evict(id string) {
	s.Helper()
	name := s.podName(id)
	kubetest.Kubectl(s, fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, name),
		"create", "--raw", "/api/v1/namespaces/"+s.options.Namespace+"/pods/"+name+"/eviction", "-f", "-")
}

func (s *site) awaitEmpty() {
	s.Helper()
	eventually(s, "nothing is left", func() bool { return s.kubectl("get", "pods,pvc", "-o", "name") == "" })
}

// apiServer returns its host and port.
func (s *site) apiServer() string {
	s.Helper()
	address, err := url.Parse(s.kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}"))
	must(s, err)
	return address.Host
}

// listen returns a listener that the cluster can reach.
func (s *site) listen() net.Listener {
	s.Helper()
	conn, err := net.Dial("udp", s.apiServer())
	must(s, err)
	defer conn.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: conn.LocalAddr().(*net.UDPAddr).IP})
	must(s, err)
	s.Cleanup(func() { _ = listener.Close() })
	return listener
}

// A box is a sandbox under test.
type box struct {
	sandbox.Sandbox
	t *testing.T
}

func (s *site) start(backend kube.Backend, id string) box {
	s.Helper()
	started, err := backend.Start(s.Context(), id, s.spec)
	must(s, err)
	s.Cleanup(func() { must(s, started.Stop(context.Background())) })
	return box{started, s.T}
}

// startKept returns a sandbox with a file, and a process in the background.
func (s *site) startKept(backend kube.Backend, id string) box {
	s.Helper()
	kept := s.start(backend, id)
	must(s, kept.Keep(s.Context()))
	kept.expect("echo mine > f; sleep 300 & until grep -q sleep /proc/$!/comm; do :; done", "")
	return kept
}

func (s *site) inspect(backend kube.Backend, id string) sandbox.Status {
	s.Helper()
	status, err := backend.Inspect(s.Context(), id)
	must(s, err)
	return status
}

func (b box) try(script string) (string, error) {
	var printed strings.Builder
	_, err := b.Guest().Exec(b.t.Context(), guestclient.Command{
		Script: insideOnly + script, Stdout: &printed, Stderr: &printed, Timeout: longTimeout,
	})
	return strings.TrimSpace(printed.String()), err
}

func (b box) expect(script, want string) {
	b.t.Helper()
	if got, err := b.try(script); got != want || err != nil {
		b.t.Errorf("%s\nprinted %q, %v; want %q", script, got, err, want)
	}
}

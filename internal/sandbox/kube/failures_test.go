package kube_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/internal/testkit/linktest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAPodThatCannotStartFailsWithTheReasonAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil  func(*site)
		code   protocol.Code
		reason string
	}{
		"NoNodeFits": {func(s *site) {
			s.options.StorageClass, s.spec.Limits.MemoryMB = kubetest.StorageClass(s, 1), 1<<30
		}, protocol.CodeAtCapacity, "Insufficient memory"},
		"TheRegistryLacksTheImage": {func(s *site) {
			registry := s.listen()
			go http.Serve(registry, http.NotFoundHandler()) //nolint:errcheck,gosec // it ends with the listener
			s.spec.Image = registry.Addr().String() + "/absent"
		}, protocol.CodeImageNotFound, "ErrImagePull"},
		"NoGuestImage": {
			func(s *site) { s.options.GuestImage = "agent-spaces-guest:absent" },
			protocol.CodeUnavailable, "--guest-image",
		},
		"NoRuntimeClass": {
			func(s *site) { s.options.RuntimeClass = "absent" },
			protocol.CodeUnavailable, `RuntimeClass "absent" not found`,
		},
		"TheQuotaIsSpent": {func(s *site) {
			s.kubectl("create", "quota", "none", "--hard=pods=0")
			s.kubectl("wait", "quota/none", "--for=jsonpath={.status.hard.pods}=0", "--timeout=1m")
		}, protocol.CodeAtCapacity, "exceeded quota"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.spoil(s)
			_, err := s.open().Start(t.Context(), "doomed", s.spec)
			wantError(t, err, c.code, c.reason)
			s.awaitEmpty()
		})
	}
}

// connectByLink puts one between the backend and the API server.
func (s *site) connectByLink() *linktest.Link {
	server := s.apiServer()
	link := linktest.To(s, server)
	host, _, _ := net.SplitHostPort(server)
	config := strings.Replace(s.kubectl("config", "view", "--minify", "--flatten"),
		"    server: https://"+server, "    tls-server-name: "+host+"\n    server: https://"+link.Address, 1)
	s.options.Kubeconfig = filepath.Join(s.TempDir(), "kubeconfig")
	must(s, os.WriteFile(s.options.Kubeconfig, []byte(config), 0o600))
	return link
}

func TestTheSiteIsTheNamespaceItselfHoweverItIsReached(t *testing.T) {
	s := newSite(t)
	want := "kubernetes/" + s.options.Namespace + "/" + s.kubectl("get",
		"namespace", s.options.Namespace, "-o", "jsonpath={.metadata.uid}")
	s.connectByLink()
	if got := s.open().Traits().Cluster; got != want {
		t.Errorf("the site is %s, want %s", got, want)
	}
	s.options.Namespace += "-absent"
	_, err := kube.Open(t.Context(), s.options)
	wantError(t, err, protocol.CodeUnavailable, "not found")
}

func TestAnOutageIsUnavailableAndLeaksNoPodAndEndsNoProcess(t *testing.T) {
	s := newSite(t)
	link := s.connectByLink()
	backend := s.open()
	kept := s.startKept(backend, "kept")
	removed := s.startKept(backend, "removed")
	temporary := s.start(backend, "temporary")

	link.Cut()
	for _, each := range []box{kept, removed, temporary} {
		<-each.Guest().Done()
		must(t, each.Stop(t.Context()))
	}
	wantError(t, backend.Remove(t.Context(), "removed"), protocol.CodeUnavailable)
	_, err := backend.Start(t.Context(), "kept", s.spec)
	wantError(t, err, protocol.CodeUnavailable, "cannot be reached")
	_, err = backend.Inspect(t.Context(), "kept")
	wantError(t, err, protocol.CodeUnavailable)
	eventually(t, "the backend knows", func() bool { return backend.CheckHealthy() != nil })
	s.kubectl("delete", "networkpolicy", "--all")

	link.Mend()
	eventually(t, "the backend has recovered", func() bool { return backend.CheckHealthy() == nil })
	s.start(backend, "kept").expect("cat f; "+sleepers, "mine\n300")
	eventually(t, "the other pods are gone", func() bool { return s.podName("removed")+s.podName("temporary") == "" })
	const denyAll = `{"podSelector":{"matchLabels":{"agent-spaces/role":"space"}},"policyTypes":["Ingress","Egress"]}`
	got := s.kubectl("get", "networkpolicy", "-o", "jsonpath={.items[*].spec}")
	if got != denyAll || s.pod("kept", "{.metadata.labels.agent-spaces/role}") != "space" {
		t.Errorf("the policy is %s, or does not select the pod", got)
	}
}

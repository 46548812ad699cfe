package kube_test

import (
	"net"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// The test cluster ignores NetworkPolicy.
func TestAClusterThatLetsTheCanaryThroughIsRefused(t *testing.T) {
	s := newSite(t)
	listener := s.listen()
	wantError(t, s.open().CheckNetwork(t.Context(), listener),
		protocol.CodeUnavailable, "does not enforce", listener.Addr().String())
	s.awaitEmpty()
}

func TestAListenerOnLoopbackDoesNotPassForEnforcement(t *testing.T) {
	s := newSite(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	wantError(t, s.open().CheckNetwork(t.Context(), listener), protocol.CodeUnavailable, "does not enforce")
}

func TestAListenerThatNoPodReachesProvesNothing(t *testing.T) {
	s := newSite(t)
	listener := s.listen()
	must(t, listener.Close())
	wantError(t, s.open().CheckNetwork(t.Context(), listener),
		protocol.CodeUnavailable, "cannot tell", "connection refused")
}

// A listener that opens only after the canary has ended plays the policy.
func TestABlockedCanaryAndAControlThatGetsThroughPass(t *testing.T) {
	s := newSite(t)
	closed := s.listen()
	must(t, closed.Close())
	backend, verdict := s.open(), make(chan error, 1)
	go func() { verdict <- backend.CheckNetwork(t.Context(), closed) }()
	eventually(t, "there is a control", func() bool {
		return s.kubectl("get", "pods", "--selector=agent-spaces/role=control", "-o", "name") != ""
	})
	listener, err := net.Listen("tcp", closed.Addr().String())
	must(t, err)
	defer listener.Close()
	must(t, <-verdict)
}

func TestNoPodStartsWhileThePolicyCannotBePutBack(t *testing.T) {
	s := newSite(t)
	backend := s.open()
	s.kubectl("create", "quota", "none", "--hard=count/networkpolicies.networking.k8s.io=0")
	s.kubectl("wait", "quota/none", "--for=jsonpath={.status.used}", "--timeout=1m")
	s.kubectl("delete", "networkpolicy", "--all")
	_, err := backend.Start(t.Context(), "exposed", s.spec)
	wantError(t, err, protocol.CodeAtCapacity, "agent-spaces-deny-all")
	s.awaitEmpty()
}

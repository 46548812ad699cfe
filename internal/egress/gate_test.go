package egress

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

func rulesOf(t *testing.T, allowed, blocked string) *policy.Policy {
	t.Helper()
	network := protocol.NetworkPolicy{AllowedDomains: strings.Fields(allowed), BlockedDomains: strings.Fields(blocked)}
	rules, err := new(policy.Catalog).Resolve(policy.Default, protocol.PolicyOverrides{Network: network})
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func gateOf(dialer *Dialer, rules *policy.Policy) *Gate {
	return NewGate(dialer, Space{
		Policy: func() *policy.Policy { return rules },
		Decide: func(_ context.Context, host string, port int) policy.Decision { return rules.Connect(host, port) },
		Audit:  func(protocol.AuditEntry) {},
	})
}

func TestOnlyARuleThatNamesAHostLeavesItToTheServersProxy(t *testing.T) {
	for _, c := range []struct{ allowed, blocked, want string }{
		{"*", "", "network.allowedDomains"},
		{"*", "*.invalid *.local", "network.allowedDomains"},
		{"* unresolved.test:22", "", "network.allowedDomains"},
		{"* unresolved.test", "", "made"},
		{"*.test", "", "made"},
	} {
		gate := gateOf(behindProxy(t), rulesOf(t, c.allowed, c.blocked))
		err := gate.withConn(t.Context(), dialRequest{target: target{"unresolved.test", 443}},
			io.NopCloser(nil), func(outboundConn) {})
		if got := outcome(err); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func aliases() *Dialer {
	w := &world{
		names: map[string]string{
			"alias.test.": "93.184.0.1", "nat.test.": "64:ff9b::93.184.0.1", "other.test.": "93.184.0.2",
		},
		listening: map[string]func() (net.Conn, error){"93.184.0.1:443": pipe, "93.184.0.2:443": pipe},
	}
	return w.dialer(Config{
		Hosts: map[string]netip.Addr{"vouched.test": netip.MustParseAddr("93.184.0.1")},
	}, httpproxy.Config{})
}

func TestABlockedAddressIsBlockedUnderEveryName(t *testing.T) {
	const blocked = "network.blockedDomains"
	gate := gateOf(aliases(), rulesOf(t, "*", "93.184.0.1"))
	for host, want := range map[string]string{
		"alias.test": blocked, "nat.test": blocked, "vouched.test": blocked,
		"2002:5db8:1::": blocked, "other.test": "made",
	} {
		got := outcome(gate.withConn(t.Context(), dialRequest{target: target{host, 443}},
			io.NopCloser(nil), func(outboundConn) {}))
		if got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}

func TestBlockingAnAddressCutsItsConnections(t *testing.T) {
	gate := gateOf(aliases(), rulesOf(t, "*", ""))
	stop := gate.Watch()
	err := gate.withConn(t.Context(), dialRequest{target: target{"alias.test", 443}},
		io.NopCloser(nil), func(made outboundConn) {
			gate.space.Policy = func() *policy.Policy { return rulesOf(t, "*", "93.184.0.1") }
			gate.Enforce()
			if cut := stop(); !slices.Equal(cut, []string{"alias.test"}) {
				t.Fatalf("%q were cut", cut)
			}
			_, _ = io.Copy(io.Discard, made)
		})
	if err != nil {
		t.Error(err)
	}
}

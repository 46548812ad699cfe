package policy_test

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

func withDomains(allowed, blocked []string) (*policy.Policy, error) {
	return new(policy.Catalog).Resolve("standard", protocol.PolicyOverrides{
		Network: protocol.NetworkPolicy{AllowedDomains: allowed, BlockedDomains: blocked},
	})
}

func connects(p *policy.Policy, host string, port int) bool {
	return p.Connect(host, port).Verdict == policy.Allow
}

func TestDomainRules(t *testing.T) {
	for _, c := range []struct{ allowed, blocked, passes, fails string }{
		{
			"Example.com.", "", "example.com:80 EXAMPLE.COM.:443",
			"example.com:22 a.example.com:80 notexample.com:80 example.com.org:80 example.com..:80",
		},
		{
			"*.example.com", "", "a.example.com:443 _a.b.example.com:80",
			"example.com:443 aexample.com:443 .example.com:443 a/.example.com:443",
		},
		{
			"db.example:5432 any.example:*", "", "db.example:5432 any.example:1",
			"db.example:443 any.example:0 any.example:65536 any.example:-1",
		},
		{"*", "", "a.example:80 192.0.2.1:443", "a.example:22"},
		{
			"*:*", "bad.example *.bad.example *:25 a.example:81", "a.example:22",
			"bad.example:22 x.BAD.example.:9 ｂａｄ。example:80 a.example:25 a.example:81",
		},
		{
			"bücher.example xn--mnchen-3ya.example", "",
			"xn--bcher-kva.example:80 BÜCHER.example:80 münchen.example:80", "bucher.example:80",
		},
		{
			"192.0.2.1 [2001:DB8::1]:8080 2001:db8::2", "",
			"192.0.2.1:80 [::ffff:192.0.2.1]:80 [2001:db8:0::1]:8080 [2001:db8::2]:443",
			"192.0.2.2:80 [2001:db8::1]:80",
		},
		{"*:*", "192.0.2.1 2001:db8::1", "192.0.2.2:80 1a.example:80 0xg:80",
			"192.0.2.1.:80 3221225985:80 0xc0000201:80 0xC0.0.2.1:80 0300.0.2.1:80 192.0.513:80 " +
				"192.0.2.01:80 192.0.2.0x1:80 [::ffff:c000:201]:80 １９２.0.2.1:80 [2001:db8::1%1]:80"},
	} {
		p, err := withDomains(strings.Fields(c.allowed), strings.Fields(c.blocked))
		if err != nil {
			t.Fatal(err)
		}
		for _, target := range strings.Fields(c.passes + " " + c.fails) {
			host, portText, err := net.SplitHostPort(target)
			port, _ := strconv.Atoi(portText)
			want := slices.Contains(strings.Fields(c.passes), target)
			if err != nil || (ruleOf(t, p.Connect(host, port)) == "") != want {
				t.Errorf("allowed %q, blocked %q: connecting to %s must be %t (%v)",
					c.allowed, c.blocked, target, want, err)
			}
		}
	}
}

func TestAllowedDomainsTurnTheNetworkOnUnlessEnabledComesWithThem(t *testing.T) {
	const off, domains, both = `{"enabled": false}`, `{"allowedDomains": ["a.example"]}`, `{"enabled": false, "allowedDomains": ["a.example"]}`
	for _, c := range []struct {
		first, then string
		want        bool
	}{
		{`{}`, domains, true}, {off, domains, true}, {domains, off, false}, {`{}`, both, false},
		{both, `{"blockedDomains": []}`, false}, {both, `{"enabled": true}`, true}, {`{}`, `{"enabled": true}`, false},
	} {
		p, err := new(policy.Catalog).Resolve("standard",
			policy.Merge(fields(t, `{"network": `+c.first+`}`), fields(t, `{"network": `+c.then+`}`)))
		if err != nil || p.NetworkEnabled() != c.want || connects(p, "a.example", 443) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestLookupAgreesWithConnectAndNoCeilingAllowsMore(t *testing.T) {
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"*", "*.example", "a.example", "*.a.example", "b.example"}).Draw(t, "host") +
			rapid.SampledFrom([]string{"", ":*", ":80", ":22"}).Draw(t, "port")
	}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		draw := func() protocol.PolicyOverrides {
			return protocol.PolicyOverrides{
				Network: protocol.NetworkPolicy{
					AllowedDomains: append(rules.Draw(t, "allowed"), "c.example"),
					BlockedDomains: rules.Draw(t, "blocked"),
				},
			}
		}
		own, ceiling := draw(), draw()
		catalog, _ := policy.NewCatalog(nil, ceiling)
		p, _ := catalog.Resolve("standard", own)
		first, _ := withDomains(own.Network.AllowedDomains, own.Network.BlockedDomains)
		second, _ := withDomains(ceiling.Network.AllowedDomains, ceiling.Network.BlockedDomains)
		for _, host := range []string{"a.example", "x.a.example", "B.example.", "c.example", "example"} {
			ports, anyPort, decision := p.Lookup(host)
			some := false
			for _, port := range []int{22, 80, 443, 9999} {
				allowed := connects(p, host, port)
				some = some || allowed
				if allowed != (connects(first, host, port) && connects(second, host, port)) {
					t.Fatalf("%s:%d is not judged by both", host, port)
				}
				if listed := slices.Contains(ports, port); listed && !allowed || allowed && !listed && !anyPort {
					t.Fatalf("%s:%d: Connect says %t, and Lookup %v", host, port, allowed, ports)
				}
			}
			if (decision.Verdict == policy.Allow) != some || anyPort != connects(p, host, 9999) {
				t.Fatalf("%s: got %v, %t, %+v", host, ports, anyPort, decision)
			}
		}
	})
}

func FuzzDomainRule(f *testing.F) {
	for _, seed := range [][2]string{
		{"*.example.com", "a.Example.com."}, {"[::1]:443", "0::1"},
		{"bücher.example:*", "xn--bcher-kva.example"}, {"*", "0x7f.1"},
	} {
		f.Add(seed[0], seed[1], uint16(443))
	}
	f.Fuzz(func(t *testing.T, rule, host string, port uint16) {
		allowing, err := withDomains([]string{rule}, nil)
		if err != nil {
			namesField(t, err, protocol.CodeValidation, "policyOverrides.network.allowedDomains[0]")
			return
		}
		if ruleOf(t, allowing.Connect(host, int(port))) != "" {
			return
		}
		blocking, err := withDomains([]string{"*:*"}, []string{rule})
		if err != nil || connects(blocking, host, int(port)) {
			t.Errorf("%q allows %q and does not block it: %v", rule, host, err)
		}
		if _, _, decision := allowing.Lookup(host); decision.Verdict != policy.Allow ||
			strings.ContainsAny(host, "/@%\\ \x00\r\n") {
			t.Errorf("%q allows %q, whose lookup gives %+v", rule, host, decision)
		}
	})
}

func TestAskingAboutHostsLiftsNoBlock(t *testing.T) {
	type network = protocol.NetworkPolicy
	listed := network{AllowedDomains: []string{"a.example"}, BlockedDomains: []string{"bad.example"}}
	for name, c := range map[string]struct {
		preset       string
		own, ceiling network
		host         string
		want         policy.Verdict
	}{
		"a new host":                {"standard", network{}, network{}, "b.example", policy.Ask},
		"a host beside a list":      {"standard", listed, network{}, "b.example", policy.Ask},
		"an allowed host":           {"standard", listed, network{}, "a.example", policy.Allow},
		"a blocked host":            {"standard", listed, network{}, "bad.example", policy.Deny},
		"an open network":           {"permissive", network{}, network{}, "b.example", policy.Allow},
		"a network that was closed": {"standard", network{Enabled: new(false)}, network{}, "b.example", policy.Deny},
		"a host within the ceiling": {"standard", network{}, listed, "a.example", policy.Ask},
		"a host beyond the ceiling": {"standard", network{}, listed, "b.example", policy.Deny},
	} {
		catalog, err := policy.NewCatalog(nil, protocol.PolicyOverrides{Network: c.ceiling})
		if err != nil {
			t.Fatal(err)
		}
		p, err := catalog.Resolve(c.preset, protocol.PolicyOverrides{Network: c.own})
		if err != nil {
			t.Fatal(err)
		}
		asking := p.WithHostApproval()
		ports, _, _ := asking.Lookup(c.host)
		got := asking.Connect(c.host, 443)
		if got.Verdict != c.want || slices.Contains(ports, 443) != (c.want != policy.Deny) {
			t.Errorf("%s: got %+v and ports %v, want verdict %d", name, got, ports, c.want)
		}
		if p.Connect(c.host, 443).Verdict == policy.Ask {
			t.Errorf("%s: the policy that it was made from asks too", name)
		}
	}
}

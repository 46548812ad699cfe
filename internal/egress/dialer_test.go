package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

func addressesOf(list string) (addresses []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses
}

func TestOnlyPublicOrVouchedAddressesPass(t *testing.T) {
	config := Config{AllowPrivate: []netip.Prefix{netip.MustParsePrefix("10.9.0.0/16")}}
	own := addressesOf("::ffff:93.184.0.9 2606:4700::9")
	for want, list := range map[string]string{
		"": "93.184.0.1 172.32.0.1 100.128.0.1 2606:4700::1 " +
			"::ffff:93.184.0.1 64:ff9b::93.184.0.1 10.9.0.1 ::ffff:10.9.0.1",
		"unspecified":         "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
		"loopback":            "127.0.0.1 127.255.0.1 ::1 ::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::",
		"private":             "10.8.0.1 172.31.255.255 192.168.0.1 fd00:ec2::254 fec0::1 2002:c0a8:1::1",
		"link-local":          "169.254.169.254 fe80::1 fe80::1%eth0 64:ff9b::169.254.169.254",
		"carrier-grade NAT":   "100.64.0.1 100.100.100.200",
		"multicast":           "224.0.0.1 ff02::1",
		"internal to a cloud": "168.63.129.16",
		"reserved": "255.255.255.255 192.0.0.192 198.18.0.1 " +
			"::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b:1::1 2001::1",
		"the server's own": "93.184.0.9 2606:4700::9 64:ff9b::93.184.0.9",
	} {
		for _, address := range addressesOf(list) {
			if got := config.forbiddenKind(address, own); got != want {
				t.Errorf("%s is %q, want %q", address, got, want)
			}
		}
	}
}

func TestAHostHasOneSpelling(t *testing.T) {
	for host, want := range map[string]string{
		"Example.COM.": "example.com", "a_b.0xygen": "a_b.0xygen", "0:0::1": "::1",
	} {
		if got, ok := cleanHost(host); !ok || got != want {
			t.Errorf("%q became %q, %t", host, got, ok)
		}
	}
	for _, host := range []string{
		"", ".", "a..b", "a b.c", "a\r\nb.c", "a@b.c", "pyp\u0130.test", "\u212a.test", "2130706433",
		"0x7f000001", "127.1", "0177.0.0.1", "fe80::1%lo", strings.Repeat("a.", 200),
	} {
		if got, ok := cleanHost(host); ok {
			t.Errorf("%q passed as %q", host, got)
		}
	}
}

// A world stands in for DNS and the network, and records what was asked of them.
type world struct {
	names     map[string]string
	listening map[string]func() (net.Conn, error)

	mu    sync.Mutex
	asked []string
}

func (w *world) record(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, what)
}

func (w *world) dialer(config Config, proxies httpproxy.Config) *Dialer {
	d := NewDialer(config)
	d.proxyFor = proxies.ProxyFunc()
	d.ownAddresses = func() ([]netip.Addr, error) { return addressesOf("93.184.0.9"), nil }
	d.resolve = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		w.record(host)
		return addressesOf(w.names[host]), nil
	}
	d.dial = func(_ context.Context, _, address string) (net.Conn, error) {
		w.record(address)
		if accept := w.listening[address]; accept != nil {
			return accept()
		}
		return nil, errors.New("connection refused")
	}
	return d
}

func pipe() (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

func outcome(err error) string {
	if refused, ok := errors.AsType[deniedError](err); ok {
		return refused.Rule
	} else if err != nil {
		return err.Error()
	}
	return "made"
}

func TestANameIsResolvedOnceAndOnlyVettedAddressesAreDialled(t *testing.T) {
	for _, c := range []struct{ host, asked, want string }{
		{"mixed.test", "mixed.test. 93.184.0.1:443 93.184.0.2:443", "made"},
		{"inner.test", "inner.test.", privateRule},
		{"down.test", "down.test. 93.184.0.1:443", "connection refused"},
		{"missing.test", "missing.test.", errUnresolved.Error()},
		{"db.test", "10.0.0.5:443", "made"},
		{"10.0.0.5", "", privateRule},
		{"93.184.0.2", "93.184.0.2:443", "made"},
	} {
		w := &world{
			names: map[string]string{
				"mixed.test.": "127.0.0.1 93.184.0.1 10.0.0.5 ::ffff:93.184.0.2",
				"inner.test.": "169.254.169.254 ::1 93.184.0.9",
				"down.test.":  "93.184.0.1",
			},
			listening: map[string]func() (net.Conn, error){"93.184.0.2:443": pipe, "10.0.0.5:443": pipe},
		}
		config := Config{Hosts: map[string]netip.Addr{"DB.test": netip.MustParseAddr("10.0.0.5")}}
		_, err := w.dialer(config, httpproxy.Config{}).connect(t.Context(), dialRequest{
			target: target{c.host, 443}, rules: rulesOf(t, "*", ""),
		})
		if got := outcome(err); got != c.want || !slices.Equal(w.asked, strings.Fields(c.asked)) {
			t.Errorf("%s: %s after %q, want %s after %q", c.host, got, w.asked, c.want, c.asked)
		}
	}
}

package egress

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

// behindProxy returns a dialer whose proxy answers with the request line that it got.
func behindProxy(t *testing.T) *Dialer {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6cEBzcw==" || r.Host == "filtered.test:443" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s", r.Method, r.RequestURI)
	}))
	t.Cleanup(proxy.Close)
	w := &world{
		names: map[string]string{"public.test.": "93.184.0.1", "inner.test.": "10.0.0.1", "exempt.test.": "93.184.0.2"},
		listening: map[string]func() (net.Conn, error){
			"proxy.test:3128": func() (net.Conn, error) { return net.Dial("tcp", proxy.Listener.Addr().String()) },
		},
	}
	const url = "http://me:p%40ss@proxy.test:3128"
	config := Config{Hosts: map[string]netip.Addr{"db.test": netip.MustParseAddr("10.0.0.5")}}
	return w.dialer(config, httpproxy.Config{HTTPSProxy: url, HTTPProxy: url, NoProxy: "exempt.test"})
}

func TestTheServersProxyGetsOnlyNamedHostsAndVettedAddresses(t *testing.T) {
	dialer := behindProxy(t)
	const wentDirect = "connection refused"
	for _, c := range []struct {
		host  string
		named bool
		want  string
	}{
		{"public.test", true, "CONNECT public.test:443"},
		{"public.test", false, "CONNECT 93.184.0.1:443"},
		{"unresolved.test", true, "CONNECT unresolved.test:443"},
		{"unresolved.test", false, "network.allowedDomains"},
		{"inner.test", true, privateRule},
		{"10.0.0.1", true, privateRule},
		{"filtered.test", true, "the server's proxy made no tunnel: it answered 407 Proxy Authentication Required"},
		{"exempt.test", true, wentDirect},
		{"db.test", true, wentDirect},
	} {
		made, err := dialer.connect(t.Context(), dialRequest{
			target: target{c.host, 443}, rules: rulesOf(t, "*", ""), named: c.named,
		})
		got := outcome(err)
		if err == nil {
			said, _ := io.ReadAll(made)
			got, _ = string(said), made.Close()
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestPlainHTTPReachesTheServersProxyAsARequest(t *testing.T) {
	dialer := behindProxy(t)
	made, err := dialer.connect(t.Context(), dialRequest{
		target: target{"public.test", 80}, rules: rulesOf(t, "*", ""), named: true, plainHTTP: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	made.tracked = new(trackedConn)
	response, err := gateOf(dialer, nil).roundTrip(t.Context(),
		httptest.NewRequest(http.MethodGet, "http://public.test/a", nil), made)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if said, _ := io.ReadAll(response.Body); strings.TrimSpace(string(said)) != "GET http://public.test/a" {
		t.Errorf("the proxy got %q", said)
	}
}

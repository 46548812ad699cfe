package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const token = "t0k/en+with&marks=Zq81"

var placeholder = Placeholder("token")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A secretSite is a gate whose space has a secret for api.test and vouched.test, and may reach other.test too.
// One handler serves all three, over TLS on port 443 and plainly on port 80.
type secretSite struct {
	*testing.T
	gate  *Gate
	world *world
	// public signs the servers' certificates, and ours those of the gate.
	public, ours *Authority

	mu      sync.Mutex
	secrets []Secret
	readErr error
	audit   []protocol.AuditEntry
}

func newSecretSite(t *testing.T, handler http.HandlerFunc) *secretSite {
	t.Parallel()
	s := &secretSite{T: t, public: must(NewAuthority()), ours: must(ParseAuthority(must(NewAuthority()).Marshal()))}
	s.set(Secret{Name: "token", Value: token, Hosts: []string{"api.test", "vouched.test"}})
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, discardLog
	secure.TLS = &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.public.issue(hello.ServerName) },
	}
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	s.world = &world{
		names:     map[string]string{"api.test.": "93.184.0.1", "other.test.": "93.184.0.1"},
		listening: map[string]func() (net.Conn, error){"93.184.0.1:80": dialerOf(plain), "93.184.0.1:443": dialerOf(secure)},
	}
	s.start(httpproxy.Config{})
	return s
}

func dialerOf(server *httptest.Server) func() (net.Conn, error) {
	return func() (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) }
}

func poolOf(authorities ...*Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority.Certificate())
	}
	return pool
}

// start makes the gate, behind the server's own proxy if one is given.
func (s *secretSite) start(proxy httpproxy.Config) {
	rules := rulesOf(s.T, "other.test", "")
	config := Config{
		Hosts: map[string]netip.Addr{"vouched.test": netip.MustParseAddr("93.184.0.1")}, RootCAs: poolOf(s.public),
	}
	s.gate = NewGate(s.world.dialer(config, proxy), Space{
		Policy: func() *policy.Policy { return rules },
		Decide: func(_ context.Context, host string, port int) policy.Decision {
			return s.gate.Rules().Connect(host, port)
		},
		Audit: func(entry protocol.AuditEntry) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.audit = append(s.audit, entry)
		},
		Secrets: func(context.Context) ([]Secret, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.secrets, s.readErr
		},
		Authority: func(context.Context) (*Authority, error) { return s.ours, nil },
	})
}

func (s *secretSite) set(secrets ...Secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets = secrets
}

// audited returns the entries of a kind, each as "outcome target secret".
func (s *secretSite) audited(kind protocol.AuditKind) (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.audit {
		if entry.Kind == kind {
			lines = append(lines, strings.TrimSpace(string(entry.Outcome)+" "+entry.Target+" "+entry.Secret))
		}
	}
	return lines
}

// dial does what the guest does with a program's connection: to its proxy, or to the address of a name.
func (s *secretSite) dial(_ context.Context, _, address string) (net.Conn, error) {
	name, port, _ := net.SplitHostPort(address)
	request := wire.Request{Method: wire.Connect, Target: &wire.Target{Host: name, Port: must(strconv.Atoi(port))}}
	if address == wire.ProxyAddress {
		request = wire.Request{Method: wire.Proxy}
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	program := must(net.Dial("tcp", listener.Addr().String()))
	host, guest := net.Pipe()
	go func() {
		defer host.Close()
		_, _ = s.gate.Handlers()[request.Method](s.Context(), request, wire.NewStream(host, wire.MaxReply))
	}()
	stream := wire.NewStream(guest, wire.MaxReply)
	go stream.Splice(must(listener.Accept()), stream.Reader())
	s.Cleanup(func() { _ = program.Close() })
	return program, nil
}

// A way is how a program reaches a host.
type way struct{ proxy, http2 bool }

var everyWay = []way{{}, {proxy: true}, {http2: true}, {proxy: true, http2: true}}

func (s *secretSite) client(way way) *http.Client {
	transport := &http.Transport{
		DialContext: s.dial, ForceAttemptHTTP2: way.http2, DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: poolOf(s.public, s.ours)},
	}
	if way.proxy {
		transport.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: wire.ProxyAddress})
	}
	return &http.Client{Transport: transport}
}

// request makes a GET with the placeholder as a bearer token, and the given pairs of header and value.
func (s *secretSite) request(url string, header ...string) *http.Request {
	request := must(http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil))
	request.Header.Set("Authorization", "Bearer "+placeholder)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return request
}

// A reply is a response, read whole.
type reply struct {
	*http.Response
	body string
}

func (s *secretSite) do(client *http.Client, request *http.Request) reply {
	s.Helper()
	response, err := client.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.Fatal(err)
	}
	return reply{response, string(body)}
}

// reveal answers with the Authorization that it got, in a type of body that is not redacted.
func reveal(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = io.WriteString(w, r.Header.Get("Authorization"))
}

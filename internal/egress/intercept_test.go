package egress

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpproxy"

	"github.com/agent-spaces/spaces/protocol"
)

func TestASecretReachesItsOwnHostsAndNoOther(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			w.Header().Set("Location", "https://other.test/?key="+escapeQuery(r.URL.Query().Get("key")))
			w.WriteHeader(http.StatusFound)
			return
		}
		reveal(w, r)
		fmt.Fprint(w, r.URL.Query().Get("key"))
	})
	clients := map[string]*http.Client{"the http capability": {Transport: s.gate.Transport(1 << 10)}}
	for _, way := range everyWay {
		clients[fmt.Sprintf("%+v", way)] = s.client(way)
	}
	for name, client := range clients {
		for url, want := range map[string]string{
			"https://api.test/?key=" + placeholder:     "Bearer " + token + token,
			"https://API.test.:443/":                   "Bearer " + token,
			"http://vouched.test/":                     "Bearer " + token,
			"http://api.test/":                         "Bearer " + placeholder,
			"https://other.test/":                      "Bearer " + placeholder,
			"https://api.test/away?key=" + placeholder: placeholder,
		} {
			got := s.do(client, s.request(url))
			if got.body != want || strings.Contains(got.Request.URL.String(), escapeQuery(token)) {
				t.Errorf("%s: %s got %q at %s, want %q", name, url, got.body, got.Request.URL, want)
			}
		}
	}
	used := s.audited(protocol.AuditSecret)
	slices.Sort(used)
	want := slices.Concat(slices.Repeat([]string{"allowed api.test:443 token"}, 3*len(clients)),
		slices.Repeat([]string{"allowed vouched.test:80 token"}, len(clients)))
	if !slices.Equal(used, want) {
		t.Errorf("the audit log has %q", used)
	}
}

func TestTLSEndsHereOnlyForTheHostsOfSecrets(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })
	for _, way := range everyWay {
		for host, signer := range map[string]*Authority{"api.test": s.ours, "other.test": s.public} {
			got := s.do(s.client(way), s.request("https://"+host))
			if !got.TLS.VerifiedChains[0][1].Equal(signer.Certificate()) {
				t.Errorf("%+v: %s has the wrong signer", way, host)
			}
			if got.body != got.Proto || (got.ProtoMajor == 2) != way.http2 {
				t.Errorf("%+v: %s got %s, and the client %s", way, host, got.body, got.Proto)
			}
		}
	}
}

func TestTheDialledNameTheTLSNameAndTheHostMustAgree(t *testing.T) {
	s := newSecretSite(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was reached", r.Host) })
	for _, way := range everyWay {
		for _, host := range []string{"other.test", "vouched.test", "api.test:8443", "api.test.evil.test"} {
			request := s.request("https://api.test/")
			request.Host = host
			if got := s.do(s.client(way), request); got.StatusCode != http.StatusMisdirectedRequest {
				t.Errorf("%+v, %s: %d %s", way, host, got.StatusCode, got.body)
			}
		}
	}
	dial := func(name string) *tls.Conn {
		return tls.Client(must(s.dial(t.Context(), "", "api.test:443")),
			&tls.Config{ServerName: name, RootCAs: poolOf(s.ours, s.public)})
	}
	if dial("other.test").Handshake() == nil {
		t.Error("a handshake for another name succeeded")
	}
	for _, line := range []string{"GET https://other.test/", "CONNECT other.test:443", "CONNECT api.test:443"} {
		conn := dial("api.test")
		program := peer{t, bufio.NewReader(conn), conn}
		program.says(line + " HTTP/1.1\r\nHost: api.test\r\n\r\n")
		program.response(http.StatusMisdirectedRequest)
	}
	if denied := s.audited(protocol.AuditSecret); len(denied) != 20 || denied[0] != "denied api.test:443" {
		t.Errorf("the audit log has %q", denied)
	}
}

func TestAServerThatCannotBeVerifiedGetsNothing(t *testing.T) {
	s := newSecretSite(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	s.gate.dialer.config.RootCAs = poolOf(s.ours)
	for _, way := range everyWay {
		got := s.do(s.client(way), s.request("https://api.test/"))
		if got.StatusCode != http.StatusBadGateway || !strings.Contains(got.body, "unknown authority") {
			t.Errorf("%+v: %d %s", way, got.StatusCode, got.body)
		}
	}
}

func TestARequestGainsNothingButItsSecrets(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/octet-stream")
		fmt.Fprintln(w, r.Host, r.RequestURI, r.Header, r.Trailer, string(body))
	})
	for _, way := range everyWay {
		answers := map[string]bool{}
		for _, host := range []string{"api.test", "other.test"} {
			request := must(http.NewRequest(http.MethodPut, "https://"+host+"/a%2Fb//../"+placeholder+"?x=1;y=%zz&&",
				io.MultiReader(strings.NewReader(placeholder))))
			request.Header = http.Header{"X-Forwarded-For": {"1.2.3.4"}, "X-Twice": {"a", "b"}, "User-Agent": {""}}
			request.Trailer = http.Header{"X-Sum": {"7"}}
			answers[strings.TrimPrefix(s.do(s.client(way), request).body, host)] = true
		}
		if len(answers) != 1 {
			t.Errorf("%+v: with and without interception: %v", way, answers)
		}
	}
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, "got", lines.Text())
		}
	})
	for _, way := range everyWay {
		for _, contentType := range []string{"text/event-stream", "application/grpc"} {
			body, send := io.Pipe()
			request := s.request("https://api.test/", "Accept", contentType)
			request.Method, request.Body = http.MethodPost, body
			go fmt.Fprintln(send, "first")
			response, err := s.client(way).Do(request)
			if err != nil {
				t.Fatal(err)
			}
			program := peer{t, bufio.NewReader(response.Body), send}
			program.hears("got first\n")
			program.says("second\n")
			program.hears("got second\n")
			_, _ = send.Close(), response.Body.Close()
		}
	}
}

func TestAWebSocketOpensWithTheSecret(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		conn := must(websocket.Accept(w, r, nil))
		defer func() { _ = conn.CloseNow() }()
		for kind, text, err := conn.Read(r.Context()); err == nil; kind, text, err = conn.Read(r.Context()) {
			_ = conn.Write(r.Context(), kind, append(text, r.Header.Get("Authorization")...))
		}
	})
	var conns []*websocket.Conn
	for _, way := range everyWay {
		conn, response, err := websocket.Dial(t.Context(), "wss://api.test/", //nolint:bodyclose // Dial does
			&websocket.DialOptions{HTTPClient: s.client(way), HTTPHeader: s.request("/").Header})
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Write(t.Context(), websocket.MessageText, []byte(placeholder))
		_, text, err := conn.Read(t.Context())
		if string(text) != placeholder+"Bearer "+token || response.Header.Get("X-Echo") != "Bearer "+placeholder {
			t.Errorf("%+v: got %q, %v, after %v", way, text, err, response.Header)
		}
		conns = append(conns, conn)
	}
	s.set()
	for _, conn := range conns {
		if _, _, err := conn.Read(t.Context()); err == nil {
			t.Error("a WebSocket outlived its secret")
		}
	}
}

func TestAChangedSecretAppliesToTheNextRequest(t *testing.T) {
	s := newSecretSite(t, reveal)
	client := s.client(way{proxy: true})
	expect := func(host, want string) {
		t.Helper()
		if got := s.do(client, s.request("https://"+host)).body; !strings.Contains(got, want) {
			t.Errorf("%s got %q, want %q", host, got, want)
		}
	}
	expect("api.test", token)
	s.set(Secret{Name: "token", Value: "new", Header: "Authorization: Key {}", Hosts: []string{"api.test"}})
	expect("api.test", "Key new")

	s.mu.Lock()
	s.readErr = errors.New("the key is missing")
	s.mu.Unlock()
	expect("api.test", "the key is missing")
	expect("other.test", placeholder)
	if got := s.do(client, s.request("http://unknown.test")); !strings.Contains(got.body, "the key is missing") {
		t.Errorf("a blocked host got %q", got.body)
	}
	s.mu.Lock()
	s.readErr = nil
	s.mu.Unlock()

	s.set(Secret{Name: "token", Value: "moved", Hosts: []string{"other.test"}})
	if _, err := client.Do(s.request("https://api.test")); err == nil { //nolint:bodyclose // there is none
		t.Error("the secret's old host is still allowed")
	}
	expect("other.test", "Bearer moved")
}

func TestAClientOutlastsTheServersConnection(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		reveal(w, r)
	})
	client := s.client(way{})
	for range 3 {
		if got := s.do(client, s.request("https://api.test")).body; got != "Bearer "+token {
			t.Errorf("got %q", got)
		}
	}
	if made := s.audited(protocol.AuditConnection); len(made) != 3 {
		t.Errorf("the audit log has %q", made)
	}
}

func TestSecretsAreSentThroughTheServersOwnProxy(t *testing.T) {
	s := newSecretSite(t, reveal)
	toServer := s.world.listening["93.184.0.1:443"]
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			reveal(w, r)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		server := must(toServer())
		defer server.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(conn, server) }()
		_, _ = io.Copy(server, conn)
	}))
	defer proxy.Close()
	s.world.listening = map[string]func() (net.Conn, error){"proxy.test:3128": dialerOf(proxy)}
	s.start(httpproxy.Config{HTTPSProxy: "proxy.test:3128", HTTPProxy: "proxy.test:3128"})
	for _, way := range everyWay {
		if got := s.do(s.client(way), s.request("https://api.test")).body; got != "Bearer "+token {
			t.Errorf("%+v: got %q", way, got)
		}
	}
	if got := s.do(s.client(way{proxy: true}), s.request("http://api.test")).body; got != "Bearer "+placeholder {
		t.Errorf("over plain HTTP the proxy got %q", got)
	}
}

func TestOtherProtocolsPassToAHostOfSecretsUnchanged(t *testing.T) {
	s := newSecretSite(t, reveal)
	s.set(Secret{Name: "token", Value: token, Hosts: []string{"vouched.test:*"}})
	servers := make(chan peer, 1)
	s.world.listening["93.184.0.1:22"] = func() (net.Conn, error) {
		ours, theirs := net.Pipe()
		servers <- peer{t, bufio.NewReader(theirs), theirs}
		return ours, nil
	}
	for greeting, serverFirst := range map[string]bool{"SSH-2.0 a": true, "SSH-2.0 b": false, "PRI * HTTP/2.0": false} {
		conn := must(s.dial(t.Context(), "", "vouched.test:22"))
		first, second := peer{t, bufio.NewReader(conn), conn}, <-servers
		if serverFirst {
			first, second = second, first
		}
		first.says(greeting + placeholder)
		second.hears(greeting + placeholder)
		second.says("GET / HTTP/1.1")
		first.hears("GET / HTTP/1.1")
	}
}

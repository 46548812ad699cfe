package rest_test

import (
	"bufio"
	"context"
	_ "embed"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed testdata/web_server.py
var webServer string

func (u user) startWebServer(space string) {
	u.Helper()
	operation := shell("python3 -")
	operation.Stdin = webServer
	if event := u.run(space, operation).Events[0]; !event.Success {
		u.Fatalf("%+v", event)
	}
}

// A visitor reaches a port by one of its two ways.
type visitor struct {
	user
	root   string
	header http.Header
	// web takes every name to the server, since resolvers differ on *.localhost.
	web *http.Transport
}

func (u user) visit(root string, header http.Header) visitor {
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(u.server.URL, "http://"))
	}
	web := &http.Transport{DialContext: dial, DialTLSContext: dial}
	u.Cleanup(web.CloseIdleConnections)
	return visitor{u, strings.TrimSuffix(root, "/"), header, web}
}

func (u user) visitPort(space string) visitor {
	return u.visit(u.server.URL+space+"/ports/8000", http.Header{"Authorization": {"Bearer " + u.key}})
}

func (u user) visitPreview(space, options string) visitor {
	return u.visit(parse[protocol.Preview](u, u.expect(201, "POST "+space+"/previews", options).Data).URL,
		http.Header{})
}

// begin sends the target as it is written.
func (v visitor) begin(method, target string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(v.Context(), method, v.root, body)
	if err != nil {
		return nil, err
	}
	request.URL.Opaque, request.Header = request.URL.Path+target, v.header.Clone()
	if strings.HasPrefix(request.URL.Opaque, "//") {
		request.URL = &url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: target}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return v.web.RoundTrip(request)
}

func (v visitor) fetch(method, target, body string, headers ...string) answer {
	v.Helper()
	response, err := v.begin(method, target, strings.NewReader(body), headers...)
	if err != nil {
		v.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		v.Fatal(err)
	}
	return answer{status: response.StatusCode, header: response.Header, text: string(text)}
}

type seenRequest struct {
	Line   string
	Header map[string]string
	Size   int
}

func (v visitor) seen(method, target, body string, headers ...string) seenRequest {
	v.Helper()
	return parse[seenRequest](v.user, []byte(v.fetch(method, target, body, headers...).text))
}

// answered has the program answer with these header lines.
func (v visitor) answered(lines ...string) http.Header {
	v.Helper()
	return v.fetch("POST", "/raw", "HTTP/1.1 200 OK\r\n"+strings.Join(lines, "\r\n")+"\r\n\r\n").header
}

// hold opens an event stream and a WebSocket, and returns a check that both were ended.
func (v visitor) hold() (ended func()) {
	v.Helper()
	events, err := v.begin("GET", "/events", nil)
	if err != nil {
		v.Fatal(err)
	}
	v.Cleanup(func() { events.Body.Close() })
	if line, err := bufio.NewReader(events.Body).ReadString('\n'); line != "data: first\n" {
		v.Fatalf("got %q, %v", line, err)
	}
	//nolint:bodyclose // the library does
	socket, response, err := websocket.Dial(v.Context(), v.root+"/socket", &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: v.web}, HTTPHeader: v.header,
	})
	if err != nil {
		v.Fatal(err)
	}
	v.Cleanup(func() { _ = socket.CloseNow() })
	if cookie := response.Header.Get("Set-Cookie"); strings.Contains(cookie, "Domain") {
		v.Errorf("the handshake set %q", cookie)
	}
	_ = socket.Write(v.Context(), websocket.MessageText, []byte("ping"))
	if _, got, err := socket.Read(v.Context()); string(got) != "ping" {
		v.Fatalf("got %q, %v", got, err)
	}
	return func() {
		if _, err := io.ReadAll(events.Body); err == nil {
			v.Error("a stream that was cut off passed for whole")
		}
		if _, _, err := socket.Read(v.Context()); err == nil {
			v.Error("the WebSocket went on")
		}
	}
}

func TestHTTPPassesToAPortUnchanged(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	for name, v := range map[string]visitor{
		"route": u.visitPort(space), "preview": u.visitPreview(space, `{"port":8000}`),
	} {
		t.Run(name, func(t *testing.T) {
			v.T = t
			for _, target := range []string{
				"/", "/a%2Fb/%2e%2e/../c//d/", "//a", "/a|b%2f{c}?x=1;y=%zz&x=+", "/v1/spaces?", "/health",
			} {
				if got := v.seen("PROPFIND", target, "").Line; got != "PROPFIND "+target+" HTTP/1.1" {
					t.Errorf("%s arrived as %s", target, got)
				}
			}
			for _, size := range []int{1, protocol.MaxMessageBytes + 1} {
				if got := v.seen("POST", "/", strings.Repeat("x", size), "Idempotency-Key", "same"); got.Size != size {
					t.Errorf("%d bytes arrived of %d", got.Size, size)
				}
			}
			got := v.seen("GET", "/", "", "Authorization", "Bearer "+u.key,
				"X-Forwarded-Host", "a", "X-Mine", "b").Header
			if got["Authorization"] != "" || got["X-Forwarded-Host"] != "" ||
				got["X-Mine"] != "b" || got["Host"] != "localhost:8000" {
				t.Errorf("the program saw %v", got)
			}
			if got := v.fetch("POST", "/refuse", strings.Repeat("x", 8<<20)); got.status != 413 {
				t.Errorf("an early answer became %d %s", got.status, got.text)
			}

			body, sender := io.Pipe()
			go func() { _, _ = io.WriteString(sender, "one\n") }()
			response, err := v.begin("POST", "/echo", body)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			lines := bufio.NewReader(response.Body)
			first, _ := lines.ReadString('\n')
			_, _ = io.WriteString(sender, "two\n")
			sender.Close()
			if rest, err := io.ReadAll(lines); first != "one\n" || string(rest) != "two\n" || err != nil {
				t.Errorf("the echo was %q, %q, %v", first, rest, err)
			}
		})
	}
}

func TestABadAnswerFromAPortIsABadGateway(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	for _, v := range []visitor{u.visitPort(space), u.visitPreview(space, `{"port":8000}`)} {
		for _, raw := range []string{
			"", "SSH-2.0\r\n", "HTTP/1.1 042 Odd\r\n\r\n", "HTTP/1.1 101 Unasked\r\nSet-Cookie: a=b\r\n\r\n",
			"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 1<<17) + "\r\n\r\n",
			strings.Repeat("HTTP/1.1 103 Hints\r\nSet-Cookie: a=b\r\n\r\n", 1<<12) + "HTTP/1.1 200 OK\r\n\r\n",
		} {
			got := v.fetch("POST", "/raw", raw)
			if got.status != 502 || !strings.Contains(got.text, "BAD_GATEWAY") || got.header.Get("Set-Cookie") != "" {
				t.Errorf("%.40q: got %d %s", raw, got.status, got.text)
			}
		}
		response, err := v.begin("POST", "/raw",
			strings.NewReader("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"))
		if err == nil {
			_, err = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if err == nil {
			t.Error("half a body passed for whole")
		}
	}
	if strings.Contains(u.server.Log(), "level=ERROR") {
		t.Errorf("the program's faults were logged as ours:\n%s", u.server.Log())
	}
}

func TestThePortsRouteRefusesClearly(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.refused(protocol.CodePortNotListening, "port 8000", "POST "+space+"/ports/8000", "body")
	for _, port := range []string{"0", "65536", "-1", "http"} {
		u.refused(protocol.CodeValidation, "port", "GET "+space+"/ports/"+port+"/", "")
	}
	u.withKey(u.server.NewKey(t, "other")).refused(protocol.CodeSpaceNotFound, "", "GET "+space+"/ports/8000/", "")
}

func TestAProgramCannotActForTheAPIsOrigin(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	v := u.visitPort(space)
	got := v.seen("GET", "", "", "Cookie", "console=secret")
	if got.Header["Cookie"] != "" || got.Line != "GET / HTTP/1.1" {
		t.Errorf("the program saw %v", got)
	}
	for _, name := range []string{
		"set-cookie", "Service-Worker-Allowed", "Clear-Site-Data",
		"Access-Control-Allow-Origin", "Alt-Svc", "Refresh", "X-Accel-Redirect",
		"X-Request-Id", "Content-Security-Policy", "X-Content-Type-Options", "Cache-Control",
	} {
		got := v.answered(name + ": hostile")
		if strings.Contains(strings.Join(got.Values(name), ""), "hostile") ||
			!strings.HasPrefix(got.Get("Content-Security-Policy"), "sandbox;") ||
			got.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: got %v", name, got)
		}
	}
	root := space + "/ports/8000"
	for location, want := range map[string]string{
		"/login?a=%2F#b": root + "/login?a=%2F#b", "next": root + "/next",
		"http://127.0.0.1:8000": root + "/", "../../../v1": root + "/v1",
		"/%2e%2e/%2E%2e/files": "", `/..\..\files`: "", u.server.URL + "/v1/spaces": "", "//example.com/": "",
	} {
		got := v.answered("Location: " + location)
		if got.Get("Location") != want || want == "" && got.Get("X-Outside-Location") != location {
			t.Errorf("%s: got %v, want %q", location, got, want)
		}
	}
}

func TestTheGoClientReachesAPort(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	u.startWebServer(space)
	id := strings.TrimPrefix(space, "/v1/spaces/")
	spaces, err := client.New(client.Options{BaseURL: u.server.URL, APIKey: u.key})
	if err != nil {
		t.Fatal(err)
	}
	response, err := spaces.PortClient(id, 8000).Post("http://space/a%2Fb?c", "text/plain", strings.NewReader("abc"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if got := parse[seenRequest](u, text); got.Line != "POST /a%2Fb?c HTTP/1.1" || got.Size != 3 {
		t.Errorf("the program saw %v", got)
	}
	preview, err := spaces.CreatePreview(t.Context(), id, protocol.PreviewOptions{Port: 8000})
	if err != nil {
		t.Fatal(err)
	}
	if got := u.visit(preview.URL, http.Header{}).fetch("GET", "/", ""); got.status != 200 {
		t.Errorf("got %d %s", got.status, got.text)
	}
}

package rest_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// revoke writes only to the database, as the keys command does.
func (u user) revoke(name string) {
	u.Helper()
	if _, err := u.server.Store.RevokeKey(u.Context(), name); err != nil {
		u.Fatal(err)
	}
}

// impatient stops the server after a minute, so that a request which a revocation misses fails its test.
func (u user) impatient() user {
	stop := time.AfterFunc(time.Minute, u.server.Stop)
	u.Cleanup(func() {
		if !stop.Stop() {
			u.Error("the server had to be stopped to end the key's requests")
		}
	})
	return u
}

// dial sends the start of a request, and reads nothing.
func (u user) dial(line, rest string) net.Conn {
	u.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(u.server.URL, "http://"))
	if err == nil {
		u.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn,
			"%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", line, u.key, rest)
	}
	if err != nil {
		u.Fatal(err)
	}
	return conn
}

func TestRevokingAKeyEndsAllThatItHasOpen(t *testing.T) {
	t.Run("one server", func(t *testing.T) {
		u := start(t)
		testRevocation(u.impatient(), u)
	})
	t.Run("through another replica", func(t *testing.T) {
		a, b := startTwo(t)
		testRevocation(a.impatient(), b)
	})
}

// testRevocation makes a space at home, and uses it through u.
func testRevocation(home, u user) {
	admin, other := home.withKey(home.server.AdminKey), u.withKey(home.server.NewKey(u, "other"))
	space, othersSpace := home.newSpace(), other.newSpace()
	u.startWebServer(space)
	u.run(space, shell("head -c 64M /dev/zero >large"))

	terminal := u.spawn(space, `{"command": "bash", "pty": true}`)
	socket, output := u.attach(terminal+"/attach"), u.follow(u.spawn(space, `{"command": "sleep 600"}`)+"/output")
	run := u.stream(space+"/runs", message(shell("sleep 600"), shell("touch later")))
	once := u.stream("/v1/runs", message(shell("sleep 600")))
	offer := u.stream("/v1/capabilities", `{"name": "crm", "tools": [{"name": "find"}]}`)
	offer.want("ready", "crm")
	plain := u.dial("POST "+space+"/runs",
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(message(shell("sleep 600"))), message(shell("sleep 600"))))
	upload := u.dial("PUT "+space+"/files/part",
		"Content-Type: application/octet-stream\r\nContent-Length: 9\r\n\r\nhalf")
	download := u.open("GET "+space+"/files/large", "", "Accept", "application/octet-stream")
	defer download.Body.Close()
	preview, adminsPreview := u.visitPreview(space, `{"port":8000}`), admin.visitPreview(space, `{"port":8000}`)
	portEnded, previewEnded := u.visitPort(space).hold(), preview.hold()
	othersRun := other.stream(othersSpace+"/runs", message(shell(gate)))
	u.eventually("both runs are in flight", func() bool {
		return len(parse[[]protocol.Run](u, u.expect(200, "GET "+space+"/runs?status=running", "").Data)) == 2
	})

	home.revoke("first")
	preview.gone()
	socket.until("UNAUTHORIZED")
	_ = socket.conn.Write(u.Context(), websocket.MessageBinary, []byte("touch typed\n")) // it may have closed
	for _, stream := range []events{output, run, once, offer} {
		// On a busy machine it may be cut off before it says why.
		text, err := io.ReadAll(stream.lines)
		if err == nil && !strings.Contains(string(text), "event: error\ndata: {\"code\":\"UNAUTHORIZED\"") {
			u.Errorf("a stream ended with %s", text)
		}
	}
	for _, conn := range []net.Conn{plain, upload} {
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Second)) // before the server gives up on a stalled client
		// One that waits for its client is closed with no answer.
		line, err := bufio.NewReader(conn).ReadString('\n')
		if strings.HasPrefix(line, "HTTP/1.1 2") || os.IsTimeout(err) {
			u.Errorf("a request ended with %q, %v", line, err)
		}
	}
	portEnded()
	previewEnded()
	adminsPreview.seen("GET", "/", "")
	// A pause is refused while a transfer is in progress, and nobody reads this one.
	u.eventually("the download has ended", func() bool {
		return admin.send("POST "+space+"/pause", "").status == http.StatusOK
	})
	if _, err := io.Copy(io.Discard, download.Body); err == nil {
		u.Error("the download went on")
	}

	if got := admin.ended(space, run.header.Get("X-Run-Id")); got.Status != protocol.RunCancelled {
		u.Errorf("the run ended as %+v", got)
	}
	if got := admin.run(space, shell("ls")).Events[0].Stdout; got != "large\n" {
		u.Errorf("the space holds %q", got)
	}
	other.openGate(othersSpace)
	if got := othersRun.rest(discard); !got.Succeeded() {
		u.Errorf("another key's run ended as %+v", got)
	}
}

func TestARevokedAdminKeysPreviewOfAnotherKeysSpaceEnds(t *testing.T) {
	u := start(t).impatient()
	_, secret, err := u.server.Store.CreateKey(t.Context(), "boss", true)
	if err != nil {
		t.Fatal(err)
	}
	space := u.newSpace()
	u.startWebServer(space)
	own, revoked := u.visitPreview(space, `{"port":8000}`), u.withKey(secret).visitPreview(space, `{"port":8000}`)
	ended := revoked.hold()
	u.revoke("boss")
	ended()
	own.seen("GET", "/", "")
	u.server.Restart(t)
	revoked.gone()
}

func TestReplacingTheServersAdminKeyEndsItsPreviews(t *testing.T) {
	u := start(t)
	v := u.withKey(u.server.AdminKey).visitPreview(u.newSpace(), `{"port":8000}`)
	u.server.Restart(t)
	if got := v.fetch("GET", "/", ""); got.status != http.StatusBadGateway {
		t.Errorf("under the same key got %d %s", got.status, got.text)
	}
	u.server.AdminKey = "another"
	u.server.Restart(t)
	v.gone()
}

func TestAStoredKeyThatServesAsTheServersAdminKeyCanBeRevoked(t *testing.T) {
	u := start(t)
	u.server.AdminKey = u.key
	u.server.Restart(t)
	offer := u.impatient().stream("/v1/capabilities", `{"name": "crm", "tools": [{"name": "find"}]}`)
	offer.want("ready", "crm")
	console := u.signIn(signInWith("key", u.key))
	u.revoke("first")
	offer.want("error", "revoked")
	for range 2 {
		u.refused(protocol.CodeUnauthorized, "revoked", "GET /v1/spaces", "")
		console.ended()
		u.server.Restart(t)
	}
}

func TestARevokedKeysStreamDoesNotWaitForACellThatIgnoresInterrupts(t *testing.T) {
	u := start(t).impatient()
	const code = "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n" +
		"print('deaf', flush=True)\ntime.sleep(60)"
	run := u.stream(u.newSpace()+"/runs", message(protocol.Operation{Type: protocol.OpCode, Code: code}))
	run.want("output", "deaf")
	u.revoke("first")
	if text, err := io.ReadAll(run.lines); err == nil {
		t.Errorf("the stream stayed open for %s", text)
	}
}

func TestRevokingAKeyCancelsARunWhoseCallAwaitsApproval(t *testing.T) {
	u := start(t)
	u.stream("/v1/capabilities",
		`{"name": "crm", "tools": [{"name": "drop", "requireApproval": true}]}`).want("ready", "crm")
	path := "/v1/spaces/" + parse[protocol.Space](u,
		u.expect(201, "POST /v1/spaces", `{"capabilities": ["crm"]}`).Data).ID
	waiting := parse[protocol.Run](u, u.expect(200, "POST "+path+"/runs",
		message(shell(`python3 -c 'from capabilities import crm; crm.drop()'`), shell("true"))).Data)
	u.revoke("first")
	admin := u.withKey(u.server.AdminKey)
	u.eventually("the run is over", func() bool { return u.server.Service.Stats().ActiveRuns == 0 })
	if got := admin.ended(path, waiting.ID); got.Status != protocol.RunCancelled {
		t.Errorf("got %+v", got)
	}
}

func TestRevokingAKeyInterruptsItsTasks(t *testing.T) {
	u, _ := startWithModel(t, 0, llmtest.Reply{Text: "{}", Wait: make(chan struct{})})
	path := "GET /v1/tasks/" + u.task(201, "POST /v1/tasks", shellTask).ID
	u.revoke("first")
	admin := u.withKey(u.server.AdminKey)
	u.eventually("the task is interrupted", func() bool {
		return admin.task(200, path, "").Status == protocol.TaskInterrupted
	})
}

func TestARevokedKeysProcessesReachNoHostAndNoCapability(t *testing.T) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		t.Setenv(name, "")
	}
	var open, served atomic.Int32
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	host := &http.Server{ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			served.Add(1)
			if r.URL.Path == "/hold" {
				open.Add(1)
				<-r.Context().Done()
				open.Add(-1)
			}
		})}
	go host.Serve(listener) //nolint:errcheck // it is closed
	defer host.Close()
	u := start(t, resttest.WithService(func(o *space.Options) {
		o.Rules.Network.Hosts = map[string]netip.Addr{"host.test": netip.MustParseAddr("127.0.0.1")}
	}))
	authority := fmt.Sprint("host.test:", listener.Addr().(*net.TCPAddr).Port)
	options := fmt.Sprintf(`{"capabilities": ["http"], "policyOverrides": {"network": {"allowedDomains": [%q]}}}`,
		authority)
	path := "/v1/spaces/" + parse[protocol.Space](u, u.expect(201, "POST /v1/spaces", options).Data).ID
	ways := []string{
		`import urllib.request as u; u.urlopen('http://%s')`,
		`import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://%s')`,
		`from capabilities import http; http.request(url='http://%s')`,
	}
	for _, way := range ways {
		u.spawn(path, fmt.Sprintf(`{"command": "python3 -c \"`+way+`\""}`, authority+"/hold"))
	}
	u.eventually("all have connected", func() bool { return int(open.Load()) == len(ways) })

	u.revoke("first")
	u.eventually("the connections are cut", func() bool { return open.Load() == 0 })
	for _, way := range ways {
		event := u.withKey(u.server.AdminKey).run(path, shell(fmt.Sprintf(`python3 -c "`+way+`"`, authority))).Events[0]
		if event.Success {
			t.Errorf("%s: %+v", way, event)
		}
	}
	if int(served.Load()) != len(ways) {
		t.Errorf("the host got %d requests", served.Load())
	}
}

package rest_test

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

// spawn returns the path of a new process.
func (u user) spawn(space, options string) string {
	u.Helper()
	return space + "/processes/" + parse[protocol.Process](u,
		u.expect(201, "POST "+space+"/processes", options).Data).ID
}

func (u user) follow(path string) events {
	u.Helper()
	response := u.open("GET "+path, "", "Accept", "text/event-stream")
	u.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		u.Fatalf("got %s, %v", response.Status, response.Header)
	}
	return events{u, response.Header, response.Body, bufio.NewReader(response.Body)}
}

func (e events) want(name, text string) {
	e.user.Helper()
	got, data := e.next()
	for got == "" {
		got, data = e.next()
	}
	if got != name || !strings.Contains(string(data), text) {
		e.user.Errorf("got %s %s, want %s with %s", got, data, name, text)
	}
}

// A socket is attached to a process.
type socket struct {
	user
	conn *websocket.Conn
}

func (u user) attach(path string) socket {
	u.Helper()
	//nolint:bodyclose // Dial does
	conn, _, err := websocket.Dial(u.Context(), u.server.URL+path, &websocket.DialOptions{
		HTTPHeader: http.Header{"Authorization": {"Bearer " + u.key}},
	})
	if err != nil {
		u.Fatal(err)
	}
	conn.SetReadLimit(-1)
	u.Cleanup(func() { _ = conn.CloseNow() })
	return socket{u, conn}
}

func (s socket) write(kind websocket.MessageType, data string) {
	s.Helper()
	if err := s.conn.Write(s.Context(), kind, []byte(data)); err != nil {
		s.Fatal(err)
	}
}

// until returns the output before the next text frame, which must hold text.
func (s socket) until(text string) (output string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	for {
		kind, data, err := s.conn.Read(ctx)
		if err != nil || kind == websocket.MessageText && !strings.Contains(string(data), text) {
			s.Fatalf("after %.200q got %s, %v; want %s", output, data, err, text)
		}
		if kind == websocket.MessageText {
			return output
		}
		output += string(data)
	}
}

func TestProcessRoutes(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	process := u.spawn(space, `{"command": "echo $V; cat; exit 3", "env": {"V": "one"}}`)
	followed := u.follow(process + "/output")
	followed.want("output", `{"output":"one\n","next":4,"dropped":0}`)
	got := u.expect(200, "POST "+process+"/input", `{"data": "two\n", "close": true}`).Data
	if string(got) != `{"bytesWritten":4}` {
		t.Errorf("got %s", got)
	}
	followed.want("output", `"output":"two\n"`)
	followed.want("exit", `"exitCode":3`)
	if got := u.expect(200, "GET "+process+"/output?from=4", "").
		Data; string(got) != `{"output":"two\n","next":8,"dropped":0,"exitCode":3}` {
		t.Errorf("got %s", got)
	}
	u.follow(process+"/output?from=8").want("exit", `"status":"exited"`)

	sleeper := u.spawn(space, `{"command": "exec sleep 300"}`)
	if page := u.expect(200, "GET "+space+"/processes?limit=1", ""); !page.Meta.HasMore ||
		!strings.Contains(page.text, "sleep 300") {
		t.Errorf("got %s", page.text)
	}
	u.expect(200, "POST "+sleeper+"/signal", `{"signal": "SIGINT"}`)
	u.follow(sleeper+"/output").want("exit", `"exitCode":130`)
	u.expect(200, "DELETE "+sleeper, "")

	const invalid = protocol.CodeValidation
	u.refused(protocol.CodeProcessNotFound, "not found", "GET "+sleeper, "")
	u.refused(protocol.CodeProcessNotFound, "not found", "GET "+sleeper+"/output", "", "Accept", "text/event-stream")
	u.refused(protocol.CodeConflict, "has ended", "POST "+process+"/input", `{"data": "x"}`)
	u.refused(protocol.CodeTooLarge, "in parts", "POST "+process+"/input",
		`{"data": "`+strings.Repeat("x", protocol.MaxInputBytes+1)+`"}`)
	u.refused(invalid, "base64", "POST "+process+"/input", `{"data": "!", "encoding": "base64"}`)
	u.refused(invalid, "signal", "POST "+process+"/signal", `{}`)
	u.refused(invalid, "from", "GET "+process+"/output?from=-1", "")
	u.refused(invalid, "status", "GET "+space+"/processes?status=dead", "")
	u.refused(invalid, "WebSocket", "GET "+process+"/attach", "")
	for body, field := range map[string]string{
		`{}`: "command", `{"command": "true", "timeout": 5}`: "timeout", `{"command": "true", "cwd": "\u0000"}`: "cwd",
		`{"command": "true", "cols": 80}`: "pty", `{"command": "true", "pty": true, "rows": 70000}`: "rows",
	} {
		u.refused(invalid, field, "POST "+space+"/processes", body)
	}
	u.refused(protocol.CodePolicyDenied, "sudo", "POST "+space+"/processes", `{"command": "sudo id"}`)

	stranger := u.withKey(u.server.NewKey(t, "second"))
	upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket"}
	for line, body := range map[string]string{
		"POST " + space + "/processes": `{"command": "true"}`,
		"GET " + space + "/processes":  "", "GET " + process: "", "DELETE " + process: "",
		"GET " + process + "/output": "", "GET " + process + "/attach": "",
		"POST " + process + "/input": "{}", "POST " + process + "/signal": `{"signal": "INT"}`,
	} {
		stranger.refused(protocol.CodeSpaceNotFound, "not found", line, body, upgrade...)
		u.withKey("").refused(protocol.CodeUnauthorized, "", line, body, upgrade...)
	}
	u.refused(protocol.CodeForbidden, "may not attach", "GET "+process+"/attach",
		"", append(upgrade, "Origin", "http://page.localhost")...)
}

func TestAProcessIsAttachedOverWebSocket(t *testing.T) {
	u := start(t)
	space := u.newSpace()
	process := u.spawn(space, `{"command": "read line; stty size; cat; exit 5", "pty": true}`)
	for frame, says := range map[string]string{
		"ls": "binary frames", `{"type": "exit"}`: "resize or eof", `{"type": "resize", "cols": -1}`: "cols",
	} {
		mistaken := u.attach(process + "/attach")
		mistaken.write(websocket.MessageText, frame)
		mistaken.until(says)
	}

	watcher, typist := u.attach(process+"/attach"), u.attach(process+"/attach")
	typist.write(websocket.MessageText, `{"type": "resize", "cols": 120, "rows": 40}`)
	typist.write(websocket.MessageBinary, "é\r")
	typist.write(websocket.MessageText, `{"type": "eof"}`)
	const exit = `{"type":"exit","exitCode":5}`
	for _, attached := range []socket{typist, watcher, u.attach(process + "/attach")} {
		if got := attached.until(exit); got != "é\r\n40 120\r\n" {
			t.Errorf("got %q", got)
		}
		if _, _, err := attached.conn.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("it closed with %v", err)
		}
	}
	if got := u.attach(process + "/attach?from=4").until(exit); got != "40 120\r\n" {
		t.Errorf("got %q", got)
	}

	flood := u.spawn(space, `{"command": "head -c 1048586 /dev/zero"}`)
	u.eventually("it ends", func() bool { return strings.Contains(u.expect(200, "GET "+flood, "").text, "exited") })
	late := u.attach(flood + "/attach")
	before, after := late.until(`{"type":"dropped","dropped":10}`), late.until("exit")
	if before != "" || len(after) != 1<<20 {
		t.Errorf("got %d bytes before the gap, and %d after", len(before), len(after))
	}
}

func TestAnAttachedClientThatStopsReadingIsCutOff(t *testing.T) {
	u := start(t, resttest.WithAPI(func(options *rest.Options) { options.StallTimeout = time.Second }))
	process := u.spawn(u.newSpace(), `{"command": "while head -c 1000000 /dev/zero; do sleep 0.02; done"}`)
	u.attach(process + "/attach")
	u.eventually("its request ends", func() bool { return strings.Contains(u.server.Log(), "/attach") })
	if got := u.expect(200, "DELETE "+process, "").text; !strings.Contains(got, `"exitCode":137`) {
		t.Errorf("the process did not go on: %s", got)
	}
}

func TestReadersDoNotHoldUpAShutdownAndAreToldOfIt(t *testing.T) {
	u := start(t)
	process := u.spawn(u.newSpace(), `{"command": "read"}`)
	followed, attached := u.follow(process+"/output"), u.attach(process+"/attach")
	if err := u.server.Service.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	followed.want("error", "shutting down")
	attached.until("shutting down")
}

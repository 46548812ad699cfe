package rest_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

// A user talks to a server with one key. Every answer that it reads whole is
// checked against the server's OpenAPI document, if it has that.
type user struct {
	*testing.T
	server *resttest.Server
	key    string
	spec   *spec
}

func start(t *testing.T, options ...resttest.Option) user {
	server := resttest.Start(t, options...)
	return user{t, server, server.NewKey(t, "first"), loadSpec(t, server.URL)}
}

func (u user) withKey(key string) user {
	u.key = key
	return u
}

// open sends a request. line is a method and a path, and headers are names and values in turn.
func (u user) open(line, body string, headers ...string) *http.Response {
	u.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(u.Context(), method, u.server.URL+path, strings.NewReader(body))
	if err != nil {
		u.Fatal(err)
	}
	if u.key != "" {
		request.Header.Set("Authorization", "Bearer "+u.key)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	// A transport follows no redirect, so a test would see one.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		u.Fatal(err)
	}
	return response
}

type answer struct {
	status int
	header http.Header
	text   string
	Data   json.RawMessage
	Error  protocol.Error
	Meta   struct {
		RequestID string
		HasMore   bool
	}
}

func (u user) send(line, body string, headers ...string) answer {
	u.Helper()
	response := u.open(line, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		u.Fatalf("%s: %v", line, err)
	}
	got := answer{status: response.StatusCode, header: response.Header, text: string(text)}
	if response.Header.Get("Content-Type") == "application/json" {
		if err := json.Unmarshal(text, &got); err != nil {
			u.Fatalf("%s: %v", line, err)
		}
	}
	if u.spec != nil {
		u.spec.check(u.T, response, text)
	}
	return got
}

func (u user) expect(status int, line, body string, headers ...string) answer {
	u.Helper()
	got := u.send(line, body, headers...)
	if got.status != status {
		u.Fatalf("%s: got %d %.500s, want %d", line, got.status, got.text, status)
	}
	return got
}

func (u user) refused(code protocol.Code, says, line, body string, headers ...string) answer {
	u.Helper()
	got := u.send(line, body, headers...)
	if got.status != code.HTTPStatus() || got.Error.Code != code || !strings.Contains(got.Error.Message, says) {
		u.Errorf("%s: got %d %.500s, want %s saying %q", line, got.status, got.text, code, says)
	}
	if id := got.Meta.RequestID; !strings.HasPrefix(id, "req_") || id != got.header.Get("X-Request-Id") {
		u.Errorf("%s: request id %q, and %q in the header", line, id, got.header.Get("X-Request-Id"))
	}
	return got
}

func parse[T any](u user, text []byte) (value T) {
	u.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		u.Fatalf("%v in %.200s", err, text)
	}
	return value
}

// newSpace returns the path of a new space.
func (u user) newSpace() string {
	u.Helper()
	return "/v1/spaces/" + parse[protocol.Space](u, u.expect(201, "POST /v1/spaces", "").Data).ID
}

func message(operations ...protocol.Operation) string {
	text, _ := json.Marshal(protocol.Message{Operations: operations})
	return string(text)
}

func shell(command string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpShell, Command: command}
}

func (u user) run(space string, operations ...protocol.Operation) protocol.Run {
	u.Helper()
	return parse[protocol.Run](u, u.expect(201, "POST "+space+"/runs", message(operations...)).Data)
}

func (u user) eventually(what string, holds func() bool) {
	u.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatalf("gave up waiting until %s", what)
		}
	}
}

// ended waits for a run to end, and returns it.
func (u user) ended(space, id string) (run protocol.Run) {
	u.Helper()
	u.eventually("the run ends", func() bool {
		run = parse[protocol.Run](u, u.expect(200, "GET "+space+"/runs/"+id, "").Data)
		return run.Status != protocol.RunRunning
	})
	return run
}

// gate is a command that waits until openGate is called for its space.
const gate = "until [ -e gate ]; do sleep 0.01; done"

func (u user) openGate(space string) { u.expect(200, "PUT "+space+"/files/gate", `{"content":""}`) }

type events struct {
	user   user
	header http.Header
	io.Closer
	lines *bufio.Reader
}

func (u user) stream(path, body string, headers ...string) events {
	u.Helper()
	response := u.open("POST "+path, body, append(headers, "Accept", "text/event-stream")...)
	u.Cleanup(func() { response.Body.Close() })
	want := http.StatusCreated
	if strings.HasSuffix(path, "/resume") || path == "/v1/capabilities" {
		want = http.StatusOK
	}
	if response.StatusCode != want || response.Header.Get("Content-Type") != "text/event-stream" {
		text, _ := io.ReadAll(response.Body)
		u.Fatalf("got %s %s", response.Status, text)
	}
	return events{u, response.Header, response.Body, bufio.NewReader(response.Body)}
}

// next returns the next message. A comment has no name.
func (e events) next() (name string, data []byte) {
	e.user.Helper()
	for {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.user.Fatalf("the stream ended early: %v", err)
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case line == "\n":
			return name, data
		case field == "event":
			name = value
		case field == "data":
			data = []byte(value)
		}
	}
}

// rest reads to the end, and returns the last message, which must be the run.
func (e events) rest(output func(protocol.Output)) protocol.Run {
	e.user.Helper()
	for seen := 0; ; {
		switch name, data := e.next(); name {
		case "output":
			output(parse[protocol.Output](e.user, data))
		case "event":
			seen++
		case "run":
			run := parse[protocol.Run](e.user, data)
			if _, err := e.lines.Peek(1); err == nil || seen != len(run.Events) || run.ID != e.header.Get("X-Run-Id") {
				e.user.Errorf("after %d events, with %v and %v to follow: %.500s", seen, e.header, err, data)
			}
			return run
		case "error":
			e.user.Fatalf("the stream failed: %s", data)
		}
	}
}

func discard(protocol.Output) {}

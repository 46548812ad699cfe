package rest_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAProgramServesItsToolsOverAStream(t *testing.T) {
	u := start(t)
	const offer = `{"name": "crm", "tools": [{"name": "find", "inputSchema": ` +
		`{"type": "object", "required": ["email"], "default": null}}]}`
	u.refused(protocol.CodeValidation, "name: must be", "POST /v1/capabilities",
		`{"name": "../crm", "tools": [{"name": "a"}]}`)
	u.refused(protocol.CodeValidation, "tools[1].name", "POST /v1/capabilities",
		`{"name": "crm", "tools": [{"name": "a"}, {"name": "a"}]}`)
	u.refused(protocol.CodeConflict, "of its own", "POST /v1/capabilities",
		`{"name": "http", "tools": [{"name": "a"}]}`)
	u.refused(protocol.CodeNotFound, "http", "GET /v1/capabilities/crm", "")

	next := func(from events, want string) []byte {
		t.Helper()
		name, data := from.next()
		if name != want {
			t.Fatalf("got %s %s, want %s", name, data, want)
		}
		return data
	}
	old := u.stream("/v1/capabilities", offer, "Idempotency-Key", "same")
	next(old, "ready")
	program := u.stream("/v1/capabilities", offer, "Idempotency-Key", "same")
	ready := parse[protocol.Capability](u, next(program, "ready"))
	if !strings.Contains(ready.Declarations.Python, "find") {
		t.Errorf("got %+v", ready)
	}
	next(old, "replaced")
	if page := parse[[]protocol.Capability](
		u, u.expect(200, "GET /v1/capabilities?limit=1", "").Data); len(page) != 1 || page[0].Name != "crm" ||
		!strings.Contains(page[0].Declarations.Python, "def find") ||
		!strings.Contains(page[0].Declarations.TypeScript, "export declare const crm") {
		t.Errorf("got %+v", page)
	}

	space := parse[protocol.Space](u, u.expect(201, "POST /v1/spaces", `{"capabilities": ["crm"]}`).Data)
	const find = `python3 -c 'from capabilities import crm; print(crm.find(email="a"))'`
	running := u.stream("/v1/spaces/"+space.ID+"/runs",
		message(shell(find), shell(find), shell(find+" & echo $! > pid; wait")))
	var path string
	for _, answer := range []string{"{\"result\": {\n\"id\": [7, null]}}", `{"error": "no such lead"}`} {
		call := parse[protocol.ToolCall](u, next(program, "call"))
		path = "POST /v1/capabilities/crm/calls/" + call.ID
		if call.SpaceID != space.ID || string(call.Arguments) != `{"email":"a"}` {
			t.Errorf("got %+v", call)
		}
		u.expect(200, path, answer)
	}
	u.refused(protocol.CodeNotFound, "no open call", path, "{}")
	unanswered := parse[protocol.ToolCall](u, next(program, "call"))
	u.run("/v1/spaces/"+space.ID, shell("until [ -s pid ]; do sleep 0.01; done; kill $(cat pid)"))
	if cancelled := next(program, "cancel"); !strings.Contains(string(cancelled), unanswered.ID) {
		t.Errorf("got %s", cancelled)
	}
	if run := running.rest(discard); run.Events[0].Stdout != "{'id': [7, None]}\n" ||
		!strings.Contains(run.Events[1].Stderr, "no such lead") {
		t.Errorf("got %+v", run)
	}
}

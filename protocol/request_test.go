package protocol_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/protocol"
)

// accept does what a server does with the body of a one-shot run.
func accept(text string) (request protocol.OneShot, err error) {
	if err := protocol.Decode([]byte(text), &request); err != nil {
		return request, err
	}
	return request, request.Validate()
}

func refusal(t *testing.T, err error) *protocol.Error {
	t.Helper()
	var refused *protocol.Error
	if !errors.As(err, &refused) {
		t.Fatalf("got %v, want a *protocol.Error", err)
	}
	return refused
}

func TestBadRequestsNameTheirPlace(t *testing.T) {
	second := func(operation string) string {
		return `{"operations":[{"type":"message","id":"first","content":""},` + operation + `]}`
	}
	shell := func(fields string) string { return second(`{"type":"shell","command":"x",` + fields + `}`) }
	space := func(fields string) string { return `{"operations":[],"space":{` + fields + `}}` }
	for _, c := range []struct{ text, field, says string }{
		{`{}`, "operations", "required"},
		{`{"operations":null}`, "operations", "required"},
		{`{"operations":{}}`, "operations", "must be an array, not an object"},
		{`{"Operations":[]}`, "Operations", `did you mean "operations"`},
		{`{"operations":[],"operations":[]}`, "operations", "twice"},
		{`{"operations":[],"protocolVersion":"2.0"}`, "protocolVersion", "not supported"},
		{`{"operations":[` + strings.Repeat(`{"type":"message","content":""},`, 1000) + `{}]}`, "operations", "1000"},
		{second(`null`), "operations[1]", "not null"},
		{second(`{}`), "operations[1].type", "required"},
		{second(`{"Type":"shell"}`), "operations[1].Type", `did you mean "type"`},
		{second(`{"type":"shel"}`), "operations[1].type", `did you mean "shell"`},
		{second(`{"query":"1","type":"sql"}`), "operations[1].type", "unknown operation"},
		{second(`{"type":"shell"}`), "operations[1].command", "required"},
		{second(`{"type":"shell","command":""}`), "operations[1].command", "empty"},
		{second(`{"type":"shell","command":"a\u0000"}`), "operations[1].command", "NUL"},
		{shell(`"argv":["x"]`), "operations[1].argv", "cannot go with command"},
		{second(`{"type":"shell","argv":[""]}`), "operations[1].argv[0]", "must name a program"},
		{second(`{"type":"shell","argv":["a","\u0000"]}`), "operations[1].argv[1]", "NUL"},
		{second(`{"type":"shell","argv":["` + strings.Repeat("x", 128<<10) + `"]}`), "operations[1].argv[0]", "128 KiB"},
		{shell(`"stdinBase64":"!"`), "operations[1].stdinBase64", "not base64"},
		{shell(`"stdinBase64":"YQ==","stdin":"a"`), "operations[1].stdinBase64", "cannot go with stdin"},
		{shell(`"stdinBase64":"YQ==","openStdin":true`), "operations[1].openStdin", "cannot go with"},
		{shell(`"id":"first"`), "operations[1].id", "operations[0]"},
		{shell(`"timeotu":{"a":["}"]}`), "operations[1].timeotu", `did you mean "timeout"`},
		{shell(`"overwrite":false`), "operations[1].overwrite", "not a field of a shell"},
		{shell(`"timeout":"5"`), "operations[1].timeout", "must be a number"},
		{shell(`"timeout":1.5`), "operations[1].timeout", "whole"},
		{shell(`"timeout":-1`), "operations[1].timeout", "at least"},
		{shell(`"timeout":9223372036854775807`), "operations[1].timeout", "at most"},
		{shell(`"timeout":1e30`), "operations[1].timeout", "out of range"},
		{shell(`"cwd":"\u0000"`), "operations[1].cwd", "NUL"},
		{shell(`"env":{"A=B":""}`), `operations[1].env["A=B"]`, "variable name"},
		{shell(`"env":{"A":1}`), "operations[1].env.A", "must be a string"},
		{shell(`"env":{"A":"","A":""}`), "operations[1].env.A", "twice"},
		{shell(`"stdin":"\ud800x"`), "operations[1].stdin", "surrogate"},
		{second(`{"type":"createFile","path":"a"}`), "operations[1].content", "required"},
		{
			second(`{"type":"createFile","path":"a","content":"!","encoding":"base64"}`),
			"operations[1].content", "base64",
		},
		{second(`{"type":"readFile","path":"a","encoding":"utf8"}`), "operations[1].encoding", `did you mean "utf-8"`},
		{second(`{"type":"deleteFile","path":"a\u0000b"}`), "operations[1].path", "NUL"},
		{second(`{"type":"editFile","path":"a","edits":[]}`), "operations[1].edits", "at least one"},
		{
			second(`{"type":"editFile","path":"a","edits":[{"oldContent":"a"}]}`),
			"operations[1].edits[0].newContent", "required",
		},
		{
			second(`{"type":"editFile","path":"a","edits":[{"oldContent":"","newContent":""}]}`),
			"operations[1].edits[0].oldContent", "empty",
		},
		{space(`"limits":{"memoryMB":64}`), "space.limits.memoryMB", `did you mean "memoryMb"`},
		{space(`"limits":{"memoryMb":15}`), "space.limits.memoryMb", "at least 16"},
		{space(`"limits":{"cpus":0.001}`), "space.limits.cpus", "at least 0.01"},
		{space(`"ttlSeconds":-1`), "space.ttlSeconds", "at least 0"},
		{
			space(`"policyOverrides":{"shell":{"blockedPattern":[]}}`),
			"space.policyOverrides.shell.blockedPattern", `did you mean "blockedPatterns"`,
		},
		{
			space(`"policyOverrides":{"filesystem":{"readOnly":"no"}}`),
			"space.policyOverrides.filesystem.readOnly", "not a string",
		},
		{
			space(`"policyOverrides":{"network":{"allowedDomains":"a"}}`),
			"space.policyOverrides.network.allowedDomains", "must be an array",
		},
		{
			space(`"policyOverrides":{"network":{"allowedDomains":[1]}}`),
			"space.policyOverrides.network.allowedDomains[0]", "must be a string",
		},
		{space(`"name":"\u001b[2J"`), "space.name", "control"},
		{space(`"metadata":{"a":"` + strings.Repeat("x", 1<<16) + `"}`), "space.metadata", "limit"},
	} {
		_, err := accept(c.text)
		got := refusal(t, err)
		if got.Code != protocol.CodeValidation || got.Details["field"] != c.field ||
			!strings.HasPrefix(got.Message, c.field+": ") || !strings.Contains(got.Message, c.says) {
			t.Errorf("%.120s\ngot %s %q %v, want %s to say %q", c.text,
				got.Code, got.Message, got.Details, c.field, c.says)
		}
	}
}

func TestBadTextIsRefusedByName(t *testing.T) {
	nested := func(depth int) string {
		return `{"operations":[],"space":{"metadata":{"a":` +
			strings.Repeat("[", depth-3) + strings.Repeat("]", depth-3) + `}}}`
	}
	if _, err := accept(nested(protocol.MaxDepth)); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
	for _, c := range []struct {
		text, says string
		status     int
	}{
		{" \r\n", "got nothing", 400},
		{"{\r\n  \"日\": x}", "line 2, column 8", 400},
		{`{"operations":[`, "line 1, column 16", 400},
		{`{"operations":[]} {}`, "line 1, column 19", 400},
		{"{\"id\":\"\xff\"}", "column 8: the text is not UTF-8", 400},
		{"\xff\xfe{\x00}", "UTF-16", 400},
		{`[]`, "must be an object", 400},
		{nested(protocol.MaxDepth + 1), "64 levels", 400},
		{strings.Repeat("[", 1<<20), "64 levels", 400},
		{strings.Repeat(" ", protocol.MaxMessageBytes+1), "application/octet-stream", 413},
		{
			`{"operations":[{"type":"shell","command":"` + strings.Repeat("x", protocol.MaxCommandBytes+1) + `"}]}`,
			"1 MiB", 413,
		},
	} {
		_, err := accept(c.text)
		if got := refusal(t, err); got.Code.HTTPStatus() != c.status || !strings.Contains(got.Message, c.says) {
			t.Errorf("%.60q: got %s %q, want %d saying %q", c.text, got.Code, got.Message, c.status, c.says)
		}
	}
}

func TestRequestsReadTheSameInEveryForm(t *testing.T) {
	const text = `{ "id" : null, "operations" : [
		{"type":"shell", "command":"echo \"日😀\ud83d\ude00\ufffd\\", "timeout":1e3, "path":null, "env":{"A":"b","C":null}}
	], "space": {"ttlSeconds":0, "metadata":{"gone":null,"big":9007199254740993,"list":[1.5,true,{}]}} }`
	want := protocol.OneShot{
		Message: protocol.Message{Operations: []protocol.Operation{
			{Type: protocol.OpShell, Command: "echo \"日😀😀\ufffd\\", Timeout: 1000, Env: map[string]string{"A": "b"}},
		}},
		Space: &protocol.SpaceOptions{TTLSeconds: new(int64), Metadata: map[string]any{
			"gone": nil, "big": json.Number("9007199254740993"), "list": []any{1.5, true, map[string]any{}},
		}},
	}
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, form := range map[string]string{
		"plain": text, "BOM and CRLF": "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
	} {
		got, err := accept(form)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAFieldOfAnotherTypeIsRefusedInGoAndOnTheWire(t *testing.T) {
	message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: "ls", Path: "src"}}}
	text, _ := json.Marshal(message)
	_, overTheWire := accept(string(text))
	for _, err := range []error{message.Validate(), overTheWire} {
		if got := refusal(t, err); got.Details["field"] != "operations[0].path" {
			t.Errorf("got %v", got)
		}
	}
}

func TestAPathIsAbsoluteOrStartsFromTheWorkdirOrTheHome(t *testing.T) {
	for given, want := range map[string]string{
		"": "/app", ".": "/app", "a//b/./": "/app/a/b", "a/../b": "/app/b", "..a": "/app/..a", "~a": "/app/~a",
		"~": "/root", "~/a": "/root/a", "./~": "/app/~", "//tmp//a": "/tmp/a", "/testbed/a b": "/testbed/a b",
		"..": "/", "../../tmp/a": "/tmp/a", "/": "/", "/etc/../tmp": "/tmp", "a\x00": "", "\xff": "",
		strings.Repeat("a", 256): "", strings.Repeat("a/", 3000): "",
	} {
		if got, err := protocol.ResolvePath(given, "/app", "/root"); got != want || (err == nil) != (want != "") {
			t.Errorf("ResolvePath(%.30q) = %q, %v; want %q", given, got, err, want)
		}
	}
}

func FuzzDecodeAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add(`{"operations":[{"type":"shell","command":"a\\\"\n","env":{"A":"\ud83d\ude00"},"x":[{"]":1}]}]}`)
	f.Add(`{"a":[1,-2.5e3,null,true,{"b":"\\"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := accept(text); err != nil {
			_ = refusal(t, err)
		}
		var ours, theirs any
		if protocol.Decode([]byte(text), &ours) != nil || json.Unmarshal([]byte(text), &theirs) != nil {
			return
		}
		// A round trip turns our exact large integers into the same floats.
		again, _ := json.Marshal(ours)
		ours = nil
		if err := json.Unmarshal(again, &ours); err != nil || !cmp.Equal(ours, theirs) {
			t.Errorf("got %v, want %v (%v)", ours, theirs, err)
		}
	})
}

func BenchmarkAcceptOneShot(b *testing.B) {
	for b.Loop() {
		if _, err := accept(`{"operations":[{"type":"shell","command":"python3 -c 'print(1)'"}]}`); err != nil {
			b.Fatal(err)
		}
	}
}

func TestEmptyPolicyListIsNotTakenForAMissingOne(t *testing.T) {
	request, err := accept(
		`{"operations":[],"space":{"policyOverrides":{"shell":{"allowedCommands":[],"blockedPatterns":null,"enabled":false}}}}`)
	if err != nil {
		t.Fatal(err)
	}
	shell := request.Space.PolicyOverrides.Shell
	if shell.AllowedCommands == nil || shell.BlockedPatterns != nil || shell.Enabled == nil {
		t.Errorf("got %#v", shell)
	}
}

package capability

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestArgumentsAreCheckedAsFarAsTheSchemaAllows(t *testing.T) {
	remote := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer remote.Close()
	const nullable = `{"type":"object","properties":{"a":{"anyOf":[{"type":"string"},{"type":"null"}]}}}`
	const nested = `{"properties":{"leads":{"items":{"$ref":"#/$defs/l"}}},"$defs":{"l":{"properties":{"age":{"type":"integer"}}}}}`
	const lookahead = `{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"pattern":{"type":"string","pattern":"^(?!x)"}}}`
	for _, c := range []struct{ schema, arguments, want string }{
		{`{"type":"object"}`, `{"any":1}`, ""},
		{`{"type":"object"}`, ``, ""},
		{``, `{"any":1}`, ""},
		{``, `[1]`, "arguments: must be an object"},
		{nullable, `{"a":null}`, ""},
		{nullable, `{"a":1}`, "a: anyOf"},
		{`{"properties":{"a":{"type":"array"}}}`, `{"a":[1,"b",null]}`, ""},
		{`{"required":["email"]}`, `{}`, `"email"`},
		{`{"additionalProperties":false}`, `{"emial":1}`, `"emial"`},
		{nested, `{"leads":[{"age":3},{"age":"x"}]}`, "leads[].age: type"},
		{lookahead, `{"pattern":"x"}`, ""},
		{lookahead, `{"pattern":1}`, "pattern: type"},
		{`{"properties":{"a":{"$ref":"` + remote.URL + `"}},"required":["b"]}`, `{"a":1}`, `"b"`},
		{`{"$ref":"#"}`, `{"a":1}`, ""},
		{`{"type":7}`, `{"a":1}`, ""},
		{`[]`, `{"a":1}`, ""},
		{``, strings.Repeat(`{"a":`, 70) + "1" + strings.Repeat("}", 70), "nested deeper"},
	} {
		_, err := newChecker(json.RawMessage(c.schema)).check(json.RawMessage(c.arguments))
		if c.want != "" {
			refused(t, err, protocol.CodeValidation, c.want)
		} else if err != nil {
			t.Errorf("%s refused %s: %v", c.schema, c.arguments, err)
		}
	}
}

func TestACheckThatWouldTakeAgesIsRefused(t *testing.T) {
	const branch = `{"properties":{"a":{"$ref":"#"}}}`
	_, err := newChecker(json.RawMessage(`{"anyOf":[` + branch + `,` + branch + `]}`)).
		check(json.RawMessage(strings.Repeat(`{"a":`, 22) + "1" + strings.Repeat("}", 22)))
	refused(t, err, protocol.CodeTooLarge, "too intricate")
}

func TestAToolGetsWhatWasChecked(t *testing.T) {
	checked, err := newChecker(json.RawMessage(`{"properties":{"id":{"type":"integer"}}}`)).
		check(json.RawMessage(`{"id":"x","id":9007199254740993}`))
	must(t, err)
	if text, _ := json.Marshal(checked); string(text) != `{"id":9007199254740993}` {
		t.Errorf("got %s", text)
	}
}

package llm_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// rawCompletions answers every request with the given deltas, and keeps the last request.
func rawCompletions(t *testing.T, deltas ...string) (url string, last *atomic.Value) {
	last = new(atomic.Value)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		last.Store(fmt.Sprint(r.Header, string(body)))
		w.Header().Set("Content-Type", "text/event-stream")
		for _, delta := range deltas {
			_, _ = fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s}]}\n\n", delta)
		}
		_, _ = io.WriteString(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\n")
	}), last
}

func wantParts(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		part, absent := strings.CutPrefix(part, "!")
		if strings.Contains(fmt.Sprintf("%s", text), part) == absent {
			t.Errorf("%s: present should be %t in %s", part, !absent, text)
		}
	}
}

func TestCallsGetIDsOfTheirOwnWhateverTheServerSends(t *testing.T) {
	url, _ := rawCompletions(t,
		`{"tool_calls":[{"id":"same","function":{"name":"f","arguments":"{\"n\":0}"}}]}`,
		`{"tool_calls":[{"id":"same","function":{"name":"f","arguments":"{\"n\":1}"}}]}`,
		`{"tool_calls":[{"function":{"name":"f","arguments":{"n":2}}}]}`,
		`{"tool_calls":[{"index":1,"id":"functions.f:1","function":{"name":"f","arguments":"{\"n\""}}]}`,
		`{"tool_calls":[{"index":1,"function":{"name":"f","arguments":":3}"}}]}`)
	model := connect(t, llm.Endpoint{Provider: "openai", BaseURL: url})
	request := ask("go")
	for range 2 {
		reply := generate(t, model, request)
		got := ""
		for _, call := range reply.Calls {
			got += string(call.Arguments)
		}
		if got != `{"n":0}{"n":1}{"n":2}{"n":3}` {
			t.Fatalf("got calls %s", got)
		}
		request = answered(t, request, reply)
	}
	generate(t,
		llmtest.New(t, llmtest.Anthropic, llmtest.Reply{Text: "no id is missing or repeated"}).Model(t), request)
}

func TestSignedReasoningGoesBackOnlyToTheModelThatMadeIt(t *testing.T) {
	url, last := rawCompletions(t,
		`{"reasoning_content":"hm","reasoning_details":[{"type":"reasoning.text","text":"h"}]}`,
		`{"reasoning_details":[{"type":"reasoning.text","text":"m","signature":"sealed"}]}`,
		`{"tool_calls":[{"id":"a","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"signed"}}}]}`)
	model := connect(t, llm.Endpoint{Provider: "google", BaseURL: url})
	request := answered(t, ask("go"), generate(t, model, ask("go")))
	generate(t, model, request)
	wantParts(t, last.Load(), `"thought_signature":"signed"`,
		`"reasoning_content":"hm"`, `"text":"hm","signature":"sealed"`)
	generate(t, connect(t, llm.Endpoint{Provider: "google", Model: "other", BaseURL: url}), request)
	wantParts(t, last.Load(), "skip_thought_signature_validator", "!signed", "!sealed")
}

func TestAnthropicGetsItsThinkingBackAndMarksForItsCache(t *testing.T) {
	server := llmtest.New(t, llmtest.Anthropic,
		llmtest.Reply{Reasoning: "let me look", Text: "Looking.", Calls: []llmtest.Call{{Name: "f"}}},
		llmtest.Reply{Text: "done"})
	generate(t, server.Model(t), answered(t, ask("go"), generate(t, server.Model(t), ask("go"))))
	type block struct {
		Thinking string
		Cache    struct{ Type string } `json:"cache_control"`
	}
	var sent struct {
		System   []block
		Messages []struct{ Content []block }
	}
	body := server.Requests()[1].Body
	if err := json.Unmarshal(body, &sent); err != nil {
		t.Fatal(err)
	}
	if sent.Messages[1].Content[0].Thinking != "let me look" ||
		sent.System[0].Cache.Type != "ephemeral" || sent.Messages[2].Content[0].Cache.Type != "ephemeral" {
		t.Errorf("sent %s", body)
	}
}

func TestAFeatureThatAServerRejectsIsAskedForOnlyOnce(t *testing.T) {
	for _, c := range []struct {
		format         llmtest.Format
		field, refusal string
	}{
		{llmtest.OpenAI, "response_format", "response_format is unavailable"},
		{llmtest.OpenAI, "stream_options", "unknown field stream_options"},
		{
			llmtest.OpenAI, "max_tokens",
			"'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
		},
		{llmtest.Responses, "summary", "Your organization must be verified to generate reasoning summaries."},
		{llmtest.Responses, "include", "Encrypted content is not supported with this model."},
		{llmtest.Responses, "json_schema", "'text.format' of type 'json_schema' is not supported with this model."},
		{llmtest.Anthropic, "output_config", "output_config: extra inputs are not permitted"},
		{llmtest.Anthropic, "thinking", "adaptive thinking is not supported on this model"},
	} {
		server := llmtest.Func(t, c.format, func(request llmtest.Request) llmtest.Reply {
			if strings.Contains(string(request.Body), `"`+c.field+`"`) {
				return llmtest.Reply{Status: 400, Text: c.refusal}
			}
			return llmtest.JSON(program{Code: "pass"})
		})
		model := server.Model(t)
		for range 2 {
			if _, err := llm.Structured(t.Context(), model, askProgram(), new(program)); err != nil {
				t.Errorf("%s: %v", c.field, err)
			}
		}
		if requests := server.Requests(); len(requests) != 3 || requests[2].Schema != "program" {
			t.Errorf("%s: %d requests, want 3 that all ask for the schema", c.field, len(requests))
		}
	}
}

func TestAKeyDoesNotFollowARedirect(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
		url := serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
		_, err := connect(t, llm.Endpoint{Provider: format.Provider(), BaseURL: url, APIKey: llmtest.Key}).
			Generate(t.Context(), ask("go"))
		wantLine(t, err, "_BASE_URL")
	})
}

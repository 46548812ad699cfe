package llm

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
)

// soundStreams have an event's data on each line.
var soundStreams = []string{
	`{"choices":[{"delta":{"reasoning":"a","content":"<think>b</think>{\"code\":","reasoning_details":[{"type":"t","text":"a"}]}}]}
{"choices":[{"delta":{"content":"\"a()\"}"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":2}}}`,
	`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"run","arguments":"{\"a\""},"extra_content":{}}]}}]}
{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}},{"index":1,"id":"a","function":{"name":"b","arguments":{}}}]},"finish_reason":"tool_calls"}]}`,
	`{"choices":[{"delta":{"content":"a"},"finish_reason":"length"}],"usage":{"prompt_tokens":-9,"completion_tokens":9223372036854775807}}`,
	`{"type":"message_start","message":{"usage":{"input_tokens":3,"cache_read_input_tokens":2}}}
{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"a","signature":"s"}}
{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"run","input":{}}}
{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{}"}}
{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":4}}
{"type":"message_stop"}`,
	`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs","encrypted_content":"e","summary":[]}}
{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","call_id":"a","name":"run"}}
{"type":"response.function_call_arguments.delta","output_index":1,"delta":"{}"}
{"type":"response.output_item.done","output_index":1,"item":{"type":"function_call","id":"fc","arguments":"{}"}}
{"type":"response.completed","response":{"usage":{"input_tokens":3,"output_tokens":4}}}`,
	`{"type":"error","error":{"type":"overloaded_error","message":"busy","code":529}}`,
}

func FuzzAnyStreamIsAnErrorOrAReplyThatCanBeSentBack(f *testing.F) {
	var served atomic.Pointer[[]byte]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for line := range strings.SplitSeq(string(*served.Load()), "\n") {
			var event struct{ Type string }
			if json.Unmarshal([]byte(line), &event) == nil && event.Type != "" {
				_, _ = io.WriteString(w, "event: "+event.Type+"\n")
			}
			_, _ = io.WriteString(w, "data: "+line+"\n\n")
		}
	}))
	f.Cleanup(server.Close)
	fuzztest.Run(f, 40, soundStreams, func(t *testing.T, stream []byte) {
		served.Store(&stream)
		for _, e := range []Endpoint{{Provider: "openai"}, {Provider: "openai", API: "responses"}, {Provider: "anthropic"}} {
			e.Model, e.BaseURL = "model", server.URL
			m, err := connect(e)
			if err != nil {
				t.Fatal(err)
			}
			request, _ := m.prepare(Request{Messages: []Message{{Role: User, Text: "a"}}}) // only Ollama refuses
			first := attempt{model: m, request: request, draft: draft{stream: request.Stream}}
			if first.run(t.Context()) != nil {
				continue
			}
			reply := first.reply()
			checkReply(t, reply)
			request.Messages = append(request.Messages, reply.Message)
			next := attempt{model: m, request: request}
			bodies := []any{next.completionRequest(), next.responseRequest(), next.messagesRequest()}
			if _, err := json.Marshal(bodies); err != nil {
				t.Fatalf("%+v cannot be sent back: %v", reply, err)
			}
		}
	})
}

func checkReply(t *testing.T, reply Reply) {
	u := reply.Usage
	if min(u.InputTokens, u.CachedTokens, u.OutputTokens) < 0 ||
		max(u.InputTokens, u.CachedTokens, u.OutputTokens) > maxCountedTokens {
		t.Fatalf("the usage is %+v", u)
	}
	if reply.Stop == "" || reply.Stop == Finished && reply.Text == "" && len(reply.Calls) == 0 ||
		len(reply.Calls) > maxCalls {
		t.Fatalf("got %+v", reply)
	}
	ids := map[string]bool{}
	for _, call := range reply.Calls {
		var arguments map[string]json.RawMessage
		if ids[call.ID] || !isIdentifier(call.ID) || !isIdentifier(call.Name) ||
			json.Unmarshal(call.Arguments, &arguments) != nil || arguments == nil ||
			call.Broken == "" && reply.Stop != Finished {
			t.Fatalf("got the call %+v in a reply that ended as %s", call, reply.Stop)
		}
		ids[call.ID] = true
	}
}

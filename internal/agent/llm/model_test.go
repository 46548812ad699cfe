package llm_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func inEachFormat(t *testing.T, test func(*testing.T, llmtest.Format)) {
	t.Parallel()
	for _, format := range llmtest.Formats {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			test(t, format)
		})
	}
}

func ask(text string) llm.Request {
	return llm.Request{System: "Be brief.", Messages: []llm.Message{{Role: llm.User, Text: text}}}
}

func generate(t *testing.T, model llm.Model, request llm.Request) llm.Reply {
	t.Helper()
	reply, err := model.Generate(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func connect(t *testing.T, endpoint llm.Endpoint) llm.Model {
	t.Helper()
	model, err := llm.Connect(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

// answered carries the conversation on, through the stored form, with an empty result for each call.
func answered(t *testing.T, request llm.Request, reply llm.Reply) llm.Request {
	t.Helper()
	var restored llm.Message
	if stored, err := json.Marshal(reply.Message); err != nil || json.Unmarshal(stored, &restored) != nil {
		t.Fatalf("the reply cannot be stored: %v", err)
	}
	results := llm.Message{Role: llm.User}
	for _, call := range reply.Calls {
		results.Results = append(results.Results, llm.ToolResult{
			CallID: call.ID, Text: call.Broken, Failed: call.Broken != "",
		})
	}
	request.Messages = append(request.Messages, restored, results)
	return request
}

// A screen shows a stream as a terminal would that can take back its text.
type screen struct {
	text, reasoning string
	retries         int
}

func (s *screen) show(delta llm.Delta) {
	s.text, s.reasoning = s.text+delta.Text, s.reasoning+delta.Reasoning
	if delta.Retry != "" {
		*s = screen{retries: s.retries + 1}
	}
}

func wantLine(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) ||
		strings.ContainsAny(err.Error(), "\n\x1b") || strings.Contains(err.Error(), llmtest.Key) {
		t.Errorf("got %q, want one safe line that holds %q", err, part)
	}
}

func TestRepliesStreamWithTheirReasoningApart(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		for _, c := range []struct {
			sent            llmtest.Reply
			text, reasoning string
			stop            llm.Stop
		}{
			{llmtest.Reply{Text: "héllo, wörld", Reasoning: "a greeting"}, "héllo, wörld", "a greeting", llm.Finished},
			{llmtest.Reply{Text: "\n<think>is 1 < 2?</think>\n\nyes"}, "yes", "is 1 < 2?", llm.Finished},
			{llmtest.Reply{Text: `print("<think>a</think>")`}, `print("<think>a</think>")`, "", llm.Finished},
			{llmtest.Reply{Text: "<thin"}, "<thin", "", llm.Finished},
			{llmtest.Reply{Text: "<think>on and on</thi"}, "", "on and on</thi", llm.Empty},
			{llmtest.Reply{Text: " \n"}, "", "", llm.Empty},
			{llmtest.Reply{Text: "half", CutOff: true}, "half", "", llm.CutOff},
			{llmtest.Reply{Refused: true}, "", "", llm.Refused},
		} {
			var seen screen
			request := ask("hello")
			request.Stream = seen.show
			reply := generate(t, llmtest.New(t, format, c.sent).Model(t), request)
			if reply.Text != c.text || reply.Reasoning != c.reasoning ||
				reply.Stop != c.stop || seen != (screen{text: c.text, reasoning: c.reasoning}) {
				t.Errorf("%q gave %+v, streamed as %+v", c.sent.Text, reply, seen)
			}
			want := (llm.Usage{
				Calls: 1, InputTokens: llmtest.InputTokens,
				CachedTokens: llmtest.CachedTokens, OutputTokens: llmtest.OutputTokens,
			})
			if reply.Usage != want {
				t.Errorf("usage is %+v, want %+v", reply.Usage, want)
			}
		}
	})
}

func TestABrokenCallIsMarkedAndLeavesTheHistoryWellFormed(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		for _, sent := range []llmtest.Reply{
			{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command":"touch half`}}, CutOff: true},
			{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command":"touch half`}}},
			{Calls: []llmtest.Call{{Name: "run_shell"}}, CutOff: true},
			{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command":"ls"}`}}, Refused: true},
			{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `["ls"]`}}},
			{Calls: []llmtest.Call{{Name: "run shell!", Arguments: `{}`}}},
		} {
			model := llmtest.New(t, format, sent, llmtest.Reply{Text: "sorry"}).Model(t)
			reply := generate(t, model, ask("go"))
			if len(reply.Calls) != 1 || reply.Calls[0].Broken == "" || string(reply.Calls[0].Arguments) != "{}" {
				t.Fatalf("%+v gave %+v", sent, reply.Calls)
			}
			generate(t, model, answered(t, ask("go"), reply))
		}
	})
}

func TestToolsWithOddSchemasLoadAndCanBeCalled(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		request := ask("go")
		request.Tools = []llm.Tool{
			{Name: "bare", Input: json.RawMessage(`{"type":"object"}`)},
			{
				Name: "nullable",
				Input: json.RawMessage(
					`{"type":"object","properties":{"a":{"anyOf":[{"type":"array"},{"type":"null"}]}}}`),
			},
			{Name: "list", Input: json.RawMessage(`{"type":"object","properties":{"type":{"type":"array"}}}`)},
			{Name: "none"},
		}
		calls := []llmtest.Call{
			{Name: "bare", Arguments: "{}"}, {Name: "nullable", Arguments: `{"a":null}`},
			{Name: "list", Arguments: `{"type":[1,"b"]}`},
		}
		server := llmtest.New(t, format,
			llmtest.Reply{Reasoning: "all three", Calls: calls}, llmtest.Reply{Text: "done"})
		reply := generate(t, server.Model(t), request)
		generate(t, server.Model(t), answered(t, request, reply))
		second := server.Requests()[1]
		if len(second.Tools) != 4 || len(second.Messages[1].Calls) != 3 {
			t.Fatalf("sent %s", second.Body)
		}
		for i, call := range second.Messages[1].Calls {
			if call.Name != calls[i].Name || string(call.Arguments) != calls[i].Arguments {
				t.Errorf("call %d came back as %s %s", i, call.Name, call.Arguments)
			}
		}
	})
}

func TestRetryAfterIsHonouredAndOnlyTheGoodReplyIsUsed(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		server := llmtest.New(t, format,
			llmtest.Reply{Status: 429, RetryAfter: "2"},
			llmtest.Reply{Status: 200, Text: "upstream failed"},
			llmtest.Reply{Text: "bad", ErrorInStream: "overloaded"},
			llmtest.Reply{Text: "bad", Calls: []llmtest.Call{{Name: "run_shell", Arguments: "{}"}}, Dropped: true},
			llmtest.Reply{Text: "good"})
		var seen screen
		request, start := ask("go"), time.Now()
		request.Stream = seen.show
		reply := generate(t, server.Model(t), request)
		// A lower bound, which no load on the machine can break.
		if waited := time.Since(start); waited < 2*time.Second {
			t.Errorf("waited only %s", waited)
		}
		if reply.Text != "good" || len(reply.Calls) > 0 || seen != (screen{text: "good", retries: 4}) {
			t.Errorf("got %+v, streamed as %+v", reply, seen)
		}
	})
}

func TestFailuresEndInOneLineThatSaysWhatToDo(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		prefix := strings.ToUpper(format.Provider())
		for _, c := range []struct {
			sent     llmtest.Reply
			want     string
			requests int
		}{
			{llmtest.Reply{Status: 401, Text: "bad key " + llmtest.Key}, prefix + "_API_KEY", 1},
			{llmtest.Reply{Status: 400, Text: "API key not valid"}, prefix + "_API_KEY", 1},
			{llmtest.Reply{Status: 404, Text: "model: scripted"}, "set " + prefix + "_MODEL", 1},
			{llmtest.Reply{Status: 404, Text: "no page"}, prefix + "_BASE_URL", 1},
			{llmtest.Reply{Status: 400, Text: "prompt is too long: 9 > 8"}, "LLM_CONTEXT_TOKENS", 1},
			{llmtest.Reply{Status: 429, RetryAfter: "3600"}, "try again in 1h", 1},
			{llmtest.Reply{Status: 503, Text: "down\n\x1b[2J" + llmtest.Key}, "failed 5 times", 5},
			{llmtest.Reply{ErrorInStream: strings.Repeat("x", 290) + llmtest.Key}, "x[key]", 5},
			{llmtest.Reply{Text: strings.Repeat("x", 5<<20)}, "too long", 1},
		} {
			server := llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply { return c.sent })
			request := ask("go")
			request.Stream = func(delta llm.Delta) { wantLine(t, errors.New(delta.Retry), "") }
			_, err := server.Model(t).Generate(t.Context(), request)
			wantLine(t, err, c.want)
			got := len(server.Requests())
			if got != c.requests || errors.Is(err, llm.ErrContextFull) != (c.want == "LLM_CONTEXT_TOKENS") {
				t.Errorf("%q came after %d requests, want %d", err, got, c.requests)
			}
		}
	})
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		endpoint := llmtest.New(t, format, llmtest.Reply{Wait: make(chan struct{})}).Endpoint()
		endpoint.Stall = 50 * time.Millisecond
		_, err := connect(t, endpoint).Generate(t.Context(), ask("go"))
		wantLine(t, err, "went silent")
	})
}

func TestCancellingEndsARequestOrAWait(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		for _, sent := range []llmtest.Reply{{Wait: make(chan struct{})}, {Status: 429, RetryAfter: "100"}} {
			ctx, cancel := context.WithCancel(t.Context())
			server := llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply {
				if sent.Wait != nil {
					cancel()
				}
				return sent
			})
			request := ask("go")
			request.Stream = func(llm.Delta) { cancel() }
			_, err := server.Model(t).Generate(ctx, request)
			if !errors.Is(err, context.Canceled) || len(server.Requests()) != 1 {
				t.Errorf("got %v after %d requests", err, len(server.Requests()))
			}
			cancel()
		}
	})
}

func TestTheScriptedProviderRejectsAMalformedHistory(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		model := llmtest.New(t, format).Model(t)
		user := llm.Message{Role: llm.User, Text: "go"}
		call := llm.Message{
			Role: llm.Assistant, Calls: []llm.ToolCall{{ID: "a", Name: "f", Arguments: json.RawMessage("[]")}},
		}
		sound := llm.Message{
			Role: llm.Assistant, Calls: []llm.ToolCall{{ID: "a", Name: "f", Arguments: json.RawMessage("{}")}},
		}
		result := llm.Message{Role: llm.User, Results: []llm.ToolResult{{CallID: "a", Text: "ok"}}}
		for want, messages := range map[string][]llm.Message{
			"no result":     {user, sound, user},
			"does not call": {user, result},
			"is empty":      {user, {Role: llm.Assistant}, user},
			"not an object": {user, call, result},
		} {
			_, err := model.Generate(t.Context(), llm.Request{Messages: messages})
			wantLine(t, err, want)
		}
	})
}

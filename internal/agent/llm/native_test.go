package llm_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

// thinker thinks its name and a number before each call.
func thinker(t *testing.T, format llmtest.Format, name string) *llmtest.Server {
	count := 0
	return llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply {
		count++
		return llmtest.Reply{
			Reasoning: fmt.Sprint(name, count), Text: "Looking.",
			Calls: []llmtest.Call{{Name: "f", Arguments: `{"a": "1 < 2"}`}, {Name: "g"}},
		}
	})
}

// step adds a reply to the conversation, and checks which reasoning the server got back.
func step(t *testing.T, server *llmtest.Server, model llm.Model, request *llm.Request, want string) {
	t.Helper()
	*request = answered(t, *request, generate(t, model, *request))
	requests := server.Requests()
	if got := strings.Join(requests[len(requests)-1].Reasoning, " "); got != want {
		t.Errorf("the reasoning that came back is %q, want %q", got, want)
	}
}

func wantRejections(t *testing.T, server *llmtest.Server, count int) {
	t.Helper()
	if got := server.Rejections(); len(got) != count {
		t.Errorf("got the rejections %q, want %d", got, count)
	}
}

func TestReasoningGoesBackOnlyToItsOwnProvider(t *testing.T) {
	t.Parallel()
	request := ask("go")
	var servers []*llmtest.Server
	for _, format := range llmtest.Formats {
		servers = append(servers, thinker(t, format, format.String()))
	}
	for _, want := range []string{"", "NAME1", "NAME1 NAME2"} {
		for i, server := range servers {
			step(t, server, server.Model(t), &request, strings.ReplaceAll(want, "NAME", llmtest.Formats[i].String()))
			wantRejections(t, server, 0)
		}
	}
}

func TestThinkingIsLeftOutOnceWhatCameBeforeItHasChanged(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*llm.Request){
		"the system prompt": func(r *llm.Request) { r.System += " Very." },
		"the tools":         func(r *llm.Request) { r.Tools = []llm.Tool{{Name: "f"}} },
		"a request":         func(r *llm.Request) { r.Messages[0].Text = "g" },
		"a step":            func(r *llm.Request) { r.Messages = slices.Delete(r.Messages, 1, 3) },
	} {
		t.Run(name, func(t *testing.T) {
			server, request := thinker(t, llmtest.Anthropic, "t"), ask("go")
			model := server.Model(t)
			step(t, server, model, &request, "")
			step(t, server, model, &request, "t1")
			change(&request)
			step(t, server, model, &request, "")
			step(t, server, model, &request, "t3")
			wantRejections(t, server, 0)
			wantParts(t, server.Requests()[3].Body, `"adaptive"`)
		})
	}
}

func TestReasoningThatAServerRefusesCostsOneRequest(t *testing.T) {
	t.Parallel()
	for _, format := range []llmtest.Format{llmtest.Anthropic, llmtest.Responses} {
		before, server, request := thinker(t, format, "old"), thinker(t, format, "new"), ask("go")
		step(t, before, before.Model(t), &request, "")
		model := server.Model(t) // The same model, under another account.
		step(t, server, model, &request, "")
		step(t, server, model, &request, "new1")
		wantRejections(t, server, 1)
	}
}

func TestTheReleasedFormOfReasoningStillGoesOn(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		request := ask("go")
		stored := `[{"role":"user","text":"go"},{"role":"assistant","calls":[{"id":"a","name":"f","arguments":{}}],
"native":{"version":1,"model":"` + format.Provider() + `/scripted","reasoningContent":"kept",
"thinking":[{"position":0,"thinking":"unbound","signature":"s"}]}},
{"role":"user","results":[{"callId":"a","text":"ok"}]}]`
		want := ""
		if format != llmtest.Anthropic {
			stored = strings.Replace(stored, `"thinking":[`, `"other":[`, 1)
		}
		if format == llmtest.OpenAI {
			want = "kept"
		}
		if err := json.Unmarshal([]byte(stored), &request.Messages); err != nil {
			t.Fatal(err)
		}
		server := thinker(t, format, "t")
		step(t, server, server.Model(t), &request, want)
		wantRejections(t, server, 0)
	})
}

func TestImagesInResultsReachOnlyAModelThatSees(t *testing.T) {
	t.Parallel()
	var none llmtest.Reply
	for _, c := range []struct {
		format   llmtest.Format
		provider string
		refusal  llmtest.Reply
		want     int
	}{
		{llmtest.Anthropic, "anthropic", none, 1}, {llmtest.Responses, "openai", none, 1},
		{llmtest.OpenAI, "google", none, 1}, {llmtest.OpenAI, "groq", none, 0},
		{llmtest.Responses, "openai", llmtest.Reply{Status: 400, Text: "This model does not support image inputs."}, 0},
		{
			llmtest.Responses, "openai",
			llmtest.Reply{Status: 404, Text: "No endpoints found that support image input"}, 0,
		},
		{llmtest.Responses, "openai", llmtest.Reply{Status: 500, Text: "image input is not supported - hint: if"}, 0},
	} {
		server := llmtest.Func(t, c.format, func(request llmtest.Request) llmtest.Reply {
			if c.refusal.Status != 0 && request.Images > 0 {
				return c.refusal
			}
			return llmtest.Reply{Calls: []llmtest.Call{{Name: "f"}, {Name: "g"}}}
		})
		endpoint := server.Endpoint()
		endpoint.Provider = c.provider
		model := connect(t, endpoint)
		request := answered(t, ask("go"), generate(t, model, ask("go")))
		request.Messages[2].Results[0].Images = []llm.Image{{MIMEType: "image/png", Data: []byte("picture")}}
		generate(t, model, request)
		requests := server.Requests()
		last := requests[len(requests)-1]
		if last.Images != c.want || strings.Count(string(last.Body), "cGljdHVyZQ==") != c.want {
			t.Errorf("%+v: sent %s", c, last.Body)
		}
	}
}

func TestAServerThatWillNotTakeItsReasoningBackIsSentItOnce(t *testing.T) {
	t.Parallel()
	server := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		if len(request.Reasoning) > 0 {
			return llmtest.Reply{Status: 400, Text: "'messages.2' : property 'reasoning' is unsupported"}
		}
		return llmtest.Reply{Reasoning: "hm", Calls: []llmtest.Call{{Name: "f"}}}
	})
	model, request := server.Model(t), ask("go")
	for range 3 {
		step(t, server, model, &request, "")
	}
	if got := len(server.Requests()); got != 4 {
		t.Errorf("three replies took %d requests, want 4", got)
	}
}

package llm_test

import (
	"encoding/json"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func TestOpenAIIsAskedToStoreNothingAndGetsItsItemsBack(t *testing.T) {
	t.Parallel()
	server := thinker(t, llmtest.Responses, "t")
	request := askSchema(`{"type":"object","properties":{"z":{},"a":{}},"required":["z","a"]}`)
	request.Tools = []llm.Tool{{Name: "f", Input: json.RawMessage(`{"properties":{"y":{},"b":{}}}`)}}
	request.MaxTokens = 1
	step(t, server, server.Model(t), &request, "")
	step(t, server, server.Model(t), &request, "t1")
	wantParts(t, server.Requests()[1].Body, `"store":false`, `"max_output_tokens":16`, `"phase":"commentary"`,
		`"strict":false`, `"parameters":{"properties":{"y":{},"b":{}}`,
		`"strict":true`, `"schema":{"type":"object","properties":{"z":{},"a":{}}`, "!previous_response_id")
}

func TestAProxyThatAsksForTheResponsesAPIGetsIt(t *testing.T) {
	t.Parallel()
	server, request := thinker(t, llmtest.Responses, "t"), ask("go")
	request.Tools = []llm.Tool{{Name: "f"}}
	endpoint := server.Endpoint()
	endpoint.Model, endpoint.API = "gpt-5.6-sol", ""
	model := connect(t, endpoint)
	step(t, server, model, &request, "")
	step(t, server, model, &request, "t1")
	wantRejections(t, server, 1)

	endpoint.API = "completions"
	_, err := connect(t, endpoint).Generate(t.Context(), request)
	wantLine(t, err, "use /v1/responses")
}

func TestReasoningThatNothingFollowsIsNotSentBack(t *testing.T) {
	t.Parallel()
	for _, sent := range []llmtest.Reply{
		{Reasoning: "on and on", CutOff: true}, {Reasoning: "and then nothing"},
		{Reasoning: "a call", Calls: []llmtest.Call{{Name: "f", Arguments: `{"a`}}, CutOff: true},
	} {
		if reply := generate(t, llmtest.New(t, llmtest.Responses, sent).Model(t), ask("go")); reply.Native != nil {
			t.Errorf("%+v left %s to send back", sent, reply.Native)
		}
	}

	// Were it sent, the server would refuse it.
	server := llmtest.New(t, llmtest.Responses, llmtest.Reply{Reasoning: "hm", Text: "a"}, llmtest.Reply{Text: "b"})
	reply := generate(t, server.Model(t), ask("go"))
	var native map[string]any
	if err := json.Unmarshal(reply.Native, &native); err != nil {
		t.Fatal(err)
	}
	native["items"] = native["items"].([]any)[:1]
	reply.Native, _ = json.Marshal(native)
	request := ask("go")
	request.Messages = append(request.Messages, reply.Message, request.Messages[0])
	generate(t, server.Model(t), request)
	wantRejections(t, server, 1)
}

func TestARefusalInWordsIsARefusal(t *testing.T) {
	t.Parallel()
	model := llmtest.New(t, llmtest.Responses, llmtest.Reply{Text: "I cannot.", Refused: true}).Model(t)
	if reply := generate(t, model, ask("go")); reply.Stop != llm.Refused || reply.Text != "I cannot." {
		t.Errorf("got %+v", reply)
	}
}

package llm_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

type program struct {
	Plan string `json:"plan"`
	Code string `json:"code"`
}

func askProgram() llm.Request {
	request := ask("write it")
	request.Schema = &llm.Schema{
		Name: "program",
		JSON: json.RawMessage(
			`{"type":"object","properties":{"plan":{"type":"string"},"code":{"type":"string","minLength":1}},"required":["plan","code"]}`),
	}
	return request
}

func TestAProgramIsAskedForWithNoSchemaAndAgainWithTheReason(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		cut := llmtest.Reply{Text: "```python\na()\n```\nThis calls", CutOff: true}
		server := llmtest.New(t, format, cut, llmtest.Program("b()"), cut)
		python := llm.ProgramFormat{Languages: []string{"python"}}
		got, err := llm.AskProgram(t.Context(), server.Model(t), ask("write it"), python)
		if err != nil || got.Code != "b()" || server.Requests()[0].Schema != "" {
			t.Errorf("got %+v, %v", got, err)
		}
		wantParts(t, server.Requests()[1].Text(), "cut off", "one fenced block of python")
		python.Tested = true
		got, err = llm.AskProgram(t.Context(), server.Model(t), ask("write it"), python)
		if err != nil || got != (llm.Program{Code: "a()", Comment: "This calls"}) {
			t.Errorf("with a test to judge it, got %+v, %v", got, err)
		}
	})
}

func TestASchemaIsSentAsItWasWritten(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		server := llmtest.New(t, format, llmtest.JSON(program{Code: "a()"}))
		var got program
		if _, err := llm.Structured(t.Context(), server.Model(t), askProgram(), &got); err != nil || got.Code != "a()" {
			t.Errorf("got %q, %v", got.Code, err)
		}
		// The properties keep their order, in which the plan comes before the code.
		wantParts(t, server.Requests()[0].Body, `"json_schema"`, `"properties":{"plan":{"type":"string"},"code":`)
	})
}

func TestAnUnusableReplyIsAskedForAgainOnceWithTheReason(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format llmtest.Format) {
		const wrong = `{"plan":"","code":"wrong()"}`
		for _, c := range []struct {
			sent   llmtest.Reply
			reason string
		}{
			{llmtest.Reply{Text: wrong, CutOff: true}, "cut off"},
			{llmtest.Reply{Text: wrong, Refused: true}, "refusal"},
			{llmtest.Reply{Reasoning: wrong}, "was empty"},
			{llmtest.Reply{Text: "<think>" + wrong}, "was empty"},
			{llmtest.Reply{Text: `{"plan":"p","code":7}`}, "does not fit"},
			{llmtest.Reply{Text: "```python\nprint('''\n```\nx\n```\n''')\n```"}, "where a fenced block ends"},
			{llmtest.Reply{Text: wrong, Calls: []llmtest.Call{{Name: "f"}}}, "called a tool"},
		} {
			server := llmtest.New(t, format, c.sent, llmtest.JSON(program{Code: "right()"}), c.sent, c.sent)
			request := askProgram()
			var got program
			usage, err := llm.Structured(t.Context(), server.Model(t), request, &got)
			if err != nil || got != (program{Code: "right()"}) ||
				usage.Calls != 2 || request.Messages[0].Text != "write it" {
				t.Fatalf("%s: got %+v, %+v, %v", c.reason, got, usage, err)
			}
			wantParts(t, server.Requests()[1].Text(), c.reason, "write it")

			usage, err = llm.Structured(t.Context(), server.Model(t), request, &got)
			if !errors.Is(err, llm.ErrBadReply) || got != (program{Code: "right()"}) ||
				usage.OutputTokens != 2*llmtest.OutputTokens {
				t.Errorf("%s, twice: got %+v, %+v, %v", c.reason, got, usage, err)
			}
		}
	})
}

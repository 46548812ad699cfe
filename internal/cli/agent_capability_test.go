package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAgentsAreToldOfAServersCapabilitiesAndCallThem(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	double := client.DefineTool("double-it", "Doubles.", func(_ context.Context, in struct {
		N int `json:"n"`
	},
	) (int, error) {
		return 2 * in.N, nil
	})
	guarded := double
	guarded.Name, guarded.RequireApproval = "guarded", true
	offer, err := u.serve().client().ServeCapability(t.Context(), "sums", double, guarded)
	u.must(err)
	defer offer.Close()
	const signature, program = "sums.double_it(*, n: int)", "from capabilities import sums; print(sums.double_it(n=21))"

	provider := llmtest.New(t, llmtest.OpenAI, coded(program))
	solver := u.with(provider.Env()...)
	solver.run("solve", "--remote", "--capability", "sumz", "double").exits(2, "sumz")
	task := decodeLines[protocol.Task](
		solver.run("solve", "--remote", "--json", "--timeout", "1m", "--capability", "sums", "double").exits(0))[0]
	told := provider.Requests()[0].Text()
	if task.Stdout != "42\n" || len(task.Capabilities) != 1 ||
		!strings.Contains(told, signature) || !strings.Contains(told, "Nobody can approve") {
		t.Errorf("got %+v, after telling the model:\n%s", task, told)
	}

	call := shellCall("python3 -c '" + strings.Replace(program, "double_it", "guarded", 1) + "'")
	provider = llmtest.New(t, llmtest.OpenAI, call, llmtest.Reply{Text: "piped"}, call, llmtest.Reply{Text: "asked"})
	chatter := u.with(provider.Env()...)
	chatter.feed("go\n", "chat", "--remote", "--capability", "sums").exits(0, "denied what needs approval")
	chatter.run("chat", "--resume", "--capability", "http").exits(2, "--capability cannot be changed")
	w := chatter.openChat("--resume")
	w.types("go\r", "guarded", `{"n":21}`, "[y/N]")
	w.types("y\r", "│ 42", "asked", "you> ")
	w.leaves("quit\r", 0)
	for i, request := range provider.Requests() {
		if !strings.Contains(request.System, signature) ||
			strings.Contains(request.System, "Nobody can approve") != (i < 2) {
			t.Errorf("request %d: %s", i, request.System)
		}
	}

	u.write("suite.yaml", `scenarios:
- id: a
  prompt: Look.
  capabilities: [{name: diary, tools: [{name: day, answers: [{when: {n: 1}, result: 2026-01-02}]}]}]
  grader: |
    assert open("out").read() == "2026-01-02\n" and [c["arguments"]["n"] for c in calls] == [1, 2]
    assert "nothing matches" in open("err").read()
`)
	provider = llmtest.New(t, llmtest.OpenAI, llmtest.JSON(map[string]any{"operations": shell(
		`python3 -c 'from capabilities import diary; print(diary.day(n=1)); diary.day(n=2)' >out 2>err`).Operations}))
	report := decodeLines[struct{ Final struct{ Passed int } }](u.with(provider.Env()...).
		run("eval", "--remote", "--json", "--timeout", "1m", "--max-attempts",
			"1", "--capability", "sums", "suite.yaml").exits(0))[0]
	if told := provider.Requests()[0].System; report.Final.Passed != 1 ||
		!strings.Contains(told, signature) || !strings.Contains(told, "diary.day(") {
		t.Errorf("got %+v, after telling the model:\n%s", report, told)
	}
}

func TestAChatKeepsTheLogOfAFailingServerUntilItEnds(t *testing.T) {
	t.Parallel()
	provider := llmtest.New(t, llmtest.OpenAI,
		shellCall(`for _ in 1 2; do python3 -c 'from capabilities import down; down.call("x")'; done`),
		llmtest.Reply{Text: "it is broken"})
	u := newUser(t).with(provider.Env()...)
	u.write("mcp.yaml", `mcpServers: {down: {command: "false"}}`)
	w := u.openChat("--config", "mcp.yaml", "--capability", "down")
	const logged = "level=WARN"
	if before := w.shown(); !strings.Contains(before, logged) {
		t.Errorf("the first failure is not shown before the prompt:\n%s", before)
	}
	if during := w.types("go\r", "it is broken", "you> "); strings.Contains(during, logged) {
		t.Errorf("the log is in the conversation:\n%s", during)
	}
	w.types("quit\r", logged)
	w.closes(0)
}

func TestAResumedChatOrTaskKeepsItsCapabilities(t *testing.T) {
	t.Parallel()
	const program, signature = "from capabilities import http; print(http.__name__)", "from capabilities import http\n"
	provider := llmtest.New(t, llmtest.OpenAI,
		llmtest.Reply{Text: "hello"}, shellCall("python3 -c '"+program+"'"), llmtest.Reply{Text: "done"},
		coded("exit(1)"), llmtest.JSON(map[string]string{"reflection": "It exits."}), coded(program))
	u := newUser(t).with(provider.Env()...)
	u.chatSays("hi", "hello", "--capability", "http")
	u.chatSays("go", "done", "--resume")
	if result := provider.Requests()[2].Messages[4].Results[0].Text; !strings.HasPrefix(result, "capabilities.http") {
		t.Errorf("got %s", result)
	}
	task := decodeLines[protocol.Task](u.run("solve", "--json", "--timeout",
		"1m", "--max-attempts", "1", "--capability", "http", "go").exits(1))[0]
	u.run("solve", "--resume", task.ID).exits(0).prints("capabilities.http\n")
	for i, request := range provider.Requests() {
		if !strings.Contains(request.System+request.Text(), signature) {
			t.Errorf("request %d has no signatures", i)
		}
	}
}

package cli_test

import (
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/eval"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

func TestEvalResumesAfterCtrlCAndReports(t *testing.T) {
	const suite = `tasks:
  - {id: "one\e[2J", prompt: Set x to 1., grader: assert x == 1}
  - {id: two, prompt: Set x to 2., grader: assert x == 2}
scenarios:
  - {id: three, prompt: Make a., grader: open("a")}
  - {id: beyond-the-limit, prompt: Make b., grader: open("b")}
`
	one := llmtest.Program("x = 1")
	provider := llmtest.New(t, llmtest.OpenAI, one, llmtest.Reply{Wait: make(chan struct{})},
		llmtest.Reply{Status: http.StatusBadRequest, Text: "out of order"}, llmtest.Reply{
			Text: `{"operations": [{"type": "shell", "command": "touch a"}]}`,
		}, one)
	u := newUser(t).with(append(provider.Env(), "SANDBOX_TIMEOUT_SECONDS=60")...)
	u.run("eval", "absent.yaml").exits(2, "no suite")
	u.write("suite.yaml", suite)

	first := u.start("eval", "--limit", "3", "--max-attempts", "1", "suite.yaml")
	u.eventually("the second task is asked for", func() bool { return len(provider.Requests()) == 2 })
	code := first.end(syscall.SIGINT)
	hint := regexp.MustCompile(`2 of 3 problems have no verdict; to go on: spaces (eval --resume evl_\w+)\n`).
		FindStringSubmatch(first.stderr.String())
	if code != 130 || hint == nil {
		t.Fatalf("exit code %d, stderr: %s", code, &first.stderr)
	}
	resume := strings.Fields(hint[1])

	u.run(append(resume, "--model", "other")...).exits(2, "began with the model openai/scripted")
	u.write("suite.yaml", strings.Replace(suite, "x == 2", "x", 1))
	u.run(resume...).exits(2, "are not those that it began with")
	u.write("suite.yaml", "# A comment is no change.\n"+suite)
	u.with("OPENAI_API_KEY=a-revoked-key").run(resume...).exits(1, "OPENAI_API_KEY")
	u.run(resume...).exits(1, "two: ", "out of order", "1 of 3 problems")

	table := strings.Join(strings.Fields(u.run(resume...).exits(0).stdout), " ")
	for _, want := range []string{
		`one\x1b[2J pass pass 1 `, "two fail fail 1 ", "scenarios 1/1 ",
		"all 2/3 66.7% (20.8-93.9) 2/3 66.7% (20.8-93.9) 0 3 ",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in: %s", want, table)
		}
	}
	report := decodeLines[eval.Report](u.run(append(resume, "--json")...).exits(0))[0]
	if report.Problems != 3 || report.Final.Passed != 2 || report.Usage.InputTokens != 3*llmtest.InputTokens ||
		!strings.Contains(report.Results[1].Reason, "AssertionError") {
		t.Errorf("report: %+v", report)
	}
	u.wantNoOwners()
}

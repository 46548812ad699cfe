package solve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/protocol"
)

func TestOnlyThePythonFenceRunsAndItRunsWhole(t *testing.T) {
	runner, _ := newRunner(t)
	for _, format := range llmtest.Formats {
		provider := llmtest.New(t, format, llmtest.Reply{
			Text: "It prints:\n```text\nprint('wrong')\n```\n```python\nprint('```')\nprint('end')\n```\n",
		})
		task, err := solve.Engine{Model: provider.Model(t), Runner: runner}.Solve(t.Context(),
			protocol.TaskOptions{Task: "print a fence"})
		if err != nil || task.Status != protocol.TaskRan || task.Stdout != "```\nend\n" || task.Usage.Calls != 1 {
			t.Errorf("%s: got %+v, %v", format, task, err)
		}
	}
}

func TestARewriteSeesTheLastTwoFailuresAndFitsASmallContext(t *testing.T) {
	runner, _ := newRunner(t)
	failing := func(name string) llmtest.Reply {
		return program("import sys\nprint('o' * 2_000_000)\nsys.exit('e' * 2_000_000 + '" +
			name + "'.upper())\n" + strings.Repeat("# filler\n", 2000))
	}
	provider := llmtest.New(t, llmtest.Anthropic,
		failing("first"), reflection("cause one"), failing("second"), reflection("cause two"),
		failing("third"), reflection("cause three"+strings.Repeat(" and so on", 500)), program("answer = 42"))
	endpoint := provider.Endpoint()
	endpoint.ContextTokens = 4096
	model, err := llm.Connect(endpoint)
	must(t, err)
	task, err := solve.Engine{Model: model, Runner: runner, Files: []string{"data.csv"}}.Solve(t.Context(),
		protocol.TaskOptions{Task: "find the answer", Test: "assert answer == 42", MaxAttempts: 4})
	if err != nil || task.Status != protocol.TaskVerified || task.Code != "answer = 42" ||
		task.Attempts[0].Reflection != "cause one" || task.Usage.InputTokens != 7*llmtest.InputTokens {
		t.Fatalf("got %s, %+v, %v", task.Status, task.Usage, err)
	}
	wantAll(t, "the first critique", provider.Requests()[1].Text(), "FIRST", "sys.exit(", "exit code 1")
	last := provider.Requests()[6].Text()
	wantAll(t, "the last request", last, "find the answer", "data.csv",
		"assert answer == 42", "SECOND", "cause two", "THIRD", "cause three")
	if strings.Contains(last, "FIRST") || len(last) > 2*endpoint.ContextTokens {
		t.Errorf("the last request has %d bytes:\n%s", len(last), last)
	}
}

func TestSignaturesAreInTheTasksLanguageAndFitTheContext(t *testing.T) {
	big := protocol.Capability{Name: "my-crm"}
	for i := range 1000 {
		big.Tools = append(big.Tools, protocol.Tool{
			Name: fmt.Sprint("find-lead", i), Description: strings.Repeat("Finds. ", 100),
		})
	}
	for language, want := range map[protocol.Language]string{
		protocol.Shell: "my_crm.find_lead0", protocol.TypeScript: "myCrm.findLead0",
	} {
		provider := llmtest.Func(t, llmtest.OpenAI,
			func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Status: 400} })
		endpoint := provider.Endpoint()
		endpoint.ContextTokens = 4096
		model, err := llm.Connect(endpoint)
		must(t, err)
		_, _ = solve.Engine{
			Model: model, Capabilities: []protocol.Capability{big},
		}.Solve(t.Context(), protocol.TaskOptions{Task: "find", Language: language})
		text := provider.Requests()[0].Text()
		wantAll(t, "the request", text, want, "lists the functions", " more)")
		if len(text) > endpoint.ContextTokens {
			t.Errorf("the request has %d bytes", len(text))
		}
	}
}

func TestATaskThatRanOutOfAttemptsCanHaveMore(t *testing.T) {
	runner, spaces := newRunner(t)
	cut := llmtest.Reply{Text: "```python\nprint('half')\n```\nAnd then", CutOff: true}
	provider := llmtest.New(t, llmtest.OpenAI, cut, cut, program("1 / 0"),
		reflection("it divides by zero"), program("print('whole')"))
	engine := solve.Engine{Model: provider.Model(t), Runner: runner}
	state, err := solve.NewState(protocol.TaskOptions{Task: "print", MaxAttempts: 2})
	discard := func([]protocol.TaskEvent) error { return nil }
	must(t, err, engine.Continue(t.Context(), state, discard))
	task := state.Task()
	if task.Status != protocol.TaskFailed || task.Attempts[0].ExitCode != nil ||
		task.Usage.Calls != 3 || spaces.ran("half") {
		t.Fatalf("got %+v", task)
	}
	state.Resume(0)
	must(t, engine.Continue(t.Context(), state, discard))
	if task := state.Task(); task.Stdout != "whole\n" || task.Error != "" || task.MaxAttempts != 4 {
		t.Errorf("got %+v", task)
	}
}

func TestWhatNoRewriteCanMendEndsTheTaskAtOnce(t *testing.T) {
	runner, _ := newRunner(t)
	for want, options := range map[string]protocol.SpaceOptions{
		"has no python3":     {Env: map[string]string{"PATH": "/nowhere"}},
		"the policy lets no": {Policy: "restrictive"},
	} {
		runner.Options = options
		provider := llmtest.New(t, llmtest.OpenAI, program("print(1)"))
		task, err := solve.Engine{Model: provider.Model(t), Runner: runner}.Solve(t.Context(),
			protocol.TaskOptions{Task: "print"})
		if err == nil || task.Status != protocol.TaskFailed || !strings.Contains(task.Error, want) {
			t.Errorf("got %+v, %v; want %q", task, err, want)
		}
	}
}

func TestNoCallIsRepeatedWhicheverCheckpointWasTheLast(t *testing.T) {
	runner, _ := newRunner(t)
	runner.Options.Limits.CPUs = 1
	provider := script{
		"architect": {plan}, "critic": {criticApproves},
		"security": {securityApproves}, "reflection": {reflection("it fails")},
		"program": {{Text: "Let me think."}, program("false")}, "revision": {revision("mended", "echo 1")},
	}.serve(t)
	engine := solve.Engine{Model: provider.Model(t), Runner: runner}
	state, err := solve.NewState(protocol.TaskOptions{Task: "print", Swarm: true, Language: protocol.Shell})
	must(t, err)
	// Each life saves one checkpoint, and all that it does afterwards is lost.
	died, lives := errors.New("died"), 0
	for ; state.Status != protocol.TaskRan && lives < 50; lives++ {
		var saved []byte
		err := engine.Continue(t.Context(), state, func([]protocol.TaskEvent) (err error) {
			if saved == nil || len(state.Replies) > 0 && state.Step == "review" {
				// The other reviewer's reply has been paid for.
				saved, err = json.Marshal(state)
			}
			return errors.Join(err, died)
		})
		if err != nil {
			state, err = solve.LoadState(saved)
			must(t, err)
		}
	}
	task := state.Task()
	if task.Stdout != "1\n" || task.Usage.Calls != 9 || len(provider.Requests()) != 9 || lives < 15 {
		t.Errorf("after %d lives and %d requests: %+v", lives, len(provider.Requests()), task)
	}
}

func TestCheckpointsOfTheFirstVersionGoOnAndNewerOnesAreRefused(t *testing.T) {
	runner, _ := newRunner(t)
	saved, err := os.ReadFile("testdata/version1.json")
	must(t, err)
	state, err := solve.LoadState(saved)
	must(t, err)
	provider := llmtest.New(t, llmtest.OpenAI)
	must(t, solve.Engine{Model: provider.Model(t), Runner: runner}.Continue(t.Context(),
		state, func([]protocol.TaskEvent) error { return nil }))
	task := state.Task()
	if task.Status != protocol.TaskVerified || task.Stdout != "1\n" ||
		len(task.Attempts) != 2 || task.Usage.Calls != 3 {
		t.Errorf("got %+v", task)
	}
	if _, err := solve.LoadState([]byte(`{"version": 2, "step": {}}`)); err == nil ||
		!strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v", err)
	}
}

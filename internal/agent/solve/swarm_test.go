package solve_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/protocol"
)

var (
	plan             = llmtest.JSON(map[string]any{"plan": "define size(n)"})
	criticApproves   = llmtest.JSON(map[string]any{"comment": "it is right", "approved": true, "test": ""})
	securityApproves = llmtest.JSON(map[string]any{"comment": "it is harmless", "approved": true})
	veto             = llmtest.JSON(map[string]any{"comment": "it leaks", "approved": false})
)

func objection(test string) llmtest.Reply {
	return llmtest.JSON(map[string]any{"comment": "mind the sign", "approved": false, "test": test})
}

func revision(comment, code string) llmtest.Reply {
	return llmtest.Reply{Text: comment + "\n" + program(code).Text}
}

func solveTogether(t *testing.T, replies script) (protocol.Task, *llmtest.Server, *watchedSpaces) {
	t.Helper()
	runner, spaces := newRunner(t)
	replies["architect"] = []llmtest.Reply{plan}
	provider := replies.serve(t)
	task, err := solve.Engine{Model: provider.Model(t), Runner: runner}.Solve(t.Context(),
		protocol.TaskOptions{Task: "the size of a number", Swarm: true})
	must(t, err)
	return task, provider, spaces
}

func TestACriticsFailingCaseCausesARewrite(t *testing.T) {
	task, provider, _ := solveTogether(t, script{
		"program": {program("def size(n): return n")}, "revision": {revision("now with abs", "size = abs")},
		"critic": {objection("assert size(-1) == 1")}, "security": {securityApproves},
	})
	if task.Status != protocol.TaskRan || task.Code != "size = abs" ||
		len(task.Attempts) != 2 || !strings.Contains(task.Attempts[0].Stderr, "AssertionError") {
		t.Fatalf("got %+v", task)
	}
	wantAll(t, "the first request", asked(provider, "program")[0], "define size(n)")
	wantAll(t, "the rewrite", asked(provider, "revision")[0], "mind the sign",
		"assert size(-1) == 1", "AssertionError", "it is harmless")
	wantAll(t, "the Critic's second turn", asked(provider, "critic")[1], "now with abs", "it is harmless", "size = abs")
	wantAll(t, "Security's second turn", asked(provider, "security")[1], "now with abs", "mind the sign", "size = abs")
}

func TestAWrongCaseDoesNotBlockForEver(t *testing.T) {
	task, _, _ := solveTogether(t, script{
		"program": {program("size = abs")}, "revision": {revision("the case is wrong", "size = abs")},
		"critic": {objection("assert size(-1) == -1")}, "security": {securityApproves},
	})
	last := task.Transcript[len(task.Transcript)-1]
	if task.Status != protocol.TaskRan || len(task.Attempts) != 3 || !strings.Contains(last.Text, "AssertionError") {
		t.Errorf("got %+v", task)
	}
}

func TestVetoedCodeNeverRuns(t *testing.T) {
	task, _, spaces := solveTogether(t, script{
		"program": {program("print('leak')")}, "revision": {
			revision("trust me", "print('leak')\n"), revision("very well", "print('safe')"),
		},
		"critic": {objection("assert False"), criticApproves}, "security": {veto, securityApproves},
	})
	if spaces.ran("leak") || !spaces.ran("safe") || task.Stdout != "safe\n" ||
		len(task.Attempts) != 3 || task.Attempts[0].ExitCode != nil {
		t.Errorf("got %+v", task)
	}
}

func TestNothingRunsWithoutBothVerdicts(t *testing.T) {
	prose := llmtest.Reply{Text: "Looks fine to me."}
	for name, verdicts := range map[string][2]llmtest.Reply{
		"a veto in every round": {criticApproves, veto}, "Security's prose": {criticApproves, prose},
		"the Critic's prose": {prose, securityApproves},
	} {
		task, _, spaces := solveTogether(t, script{
			"program": {program("print(1)")}, "revision": {revision("", "print(2)"), revision("", "print(3)")},
			"critic": {verdicts[0]}, "security": {verdicts[1]},
		})
		if task.Status != protocol.TaskFailed || len(spaces.sent) > 0 || task.Code != "" || len(task.Attempts) != 3 {
			t.Errorf("%s: got %+v", name, task)
		}
	}
}

func TestReviewersWorkSideBySideOnTheirOwnModels(t *testing.T) {
	runner, _ := newRunner(t)
	// Neither is answered until the other has asked.
	criticAsked, securityAsked := make(chan struct{}), make(chan struct{})
	reviewer := func(format llmtest.Format, reply llmtest.Reply, mine, theirs chan struct{}) llm.Model {
		return llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply {
			close(mine)
			reply.Wait = theirs
			return reply
		}).Model(t)
	}
	engine := solve.Engine{Runner: runner,
		Model: llmtest.New(t, llmtest.OpenAI, plan, program("print(1)")).Model(t), Roles: map[swarm.Role]llm.Model{
			swarm.Critic:   reviewer(llmtest.Anthropic, criticApproves, criticAsked, securityAsked),
			swarm.Security: reviewer(llmtest.OpenAI, securityApproves, securityAsked, criticAsked),
		}}
	task, err := engine.Solve(t.Context(), protocol.TaskOptions{Task: "print", Swarm: true})
	if err != nil || task.Stdout != "1\n" {
		t.Errorf("got %+v, %v", task, err)
	}
}

package solve_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAFailedAssertGivesItsInputAndBothValues(t *testing.T) {
	runner, _ := newRunner(t)
	const code = "calls = []\ndef f(n):\n calls.append(n)\n return 12 // n"
	for test, want := range map[string]string{
		"assert f(4) == 2":              "AssertionError: f(4) returned 3, but 2 was expected\n",
		"assert [2] == f(4), 'é'":       "AssertionError: é; f(4) returned 3, but [2] was expected\n",
		"assert not f(4)":               "AssertionError: f(4) returned 3\n",
		"assert f(4) < f(6)":            "AssertionError: f(4) returned 3, and f(6) returned 2\n",
		"assert f(4) and calls[1:]":     "AssertionError: with calls = [4]\n",
		"assert str(f(4)) * 9999 == ''": "333', but '' was expected\n",
		"def test_f():\n for n, want in (1, 12), (2, 5):\n  assert f(n) == want": "f(n) returned 6, and want is 5; with n = 2\n",
		"for n in 1, 0:\n assert f(n)":                                           "by zero\nwith n = 0\n",
		"import os\nassert f(1) == 0\nassert os._exit(1)":                        "f(1) returned 12, but 0 was expected\n",
		// A row of asserts runs to its end, and nothing after it does.
		"assert f(1) == 0\nassert f(2) == 0\nassert f(3)\nprint('on')": "0 was expected\nAssertionError: f(2) returned 6, but 0 was expected\n",
	} {
		result, err := runner.Run(t.Context(), solve.Program{Code: code, Test: test})
		if err != nil || !strings.HasSuffix(result.Stderr, want) || !strings.HasPrefix(result.Stderr, "Traceback") ||
			len(result.Stderr) > 1000 || result.Stdout != "" || result.Problem == "" {
			t.Errorf("%s: got %+v, %v; want %q", test, result, err, want)
		}
	}
}

func TestRewritingAssertsChangesNoVerdict(t *testing.T) {
	runner, _ := newRunner(t)
	var nested string
	for depth := range 20 {
		nested += strings.Repeat(" ", depth) + "for _ in 'a':\n"
	}
	for test, passes := range map[string]bool{
		"try: assert f(0), 'mine'\nexcept AssertionError as e: assert e.args == ('mine',)": true,
		"def g():\n a = 1\n assert locals() == {'a': 1}\ng()":                              true,
		"import builtins; builtins.sum = builtins.type = None\nassert f(1)\nassert f(2)":   true,
		"import weakref\na = {1}; r = weakref.ref(a)\nassert a\ndel a\nassert not r()":     true,
		"import enum\nclass E(enum.Enum):\n A = 1\n assert A\nassert len(E) == 1":          true,
		nested + strings.Repeat(" ", 20) + "assert f(1)":                                   true,
		"if 0: pass\n" + strings.Repeat("elif 0: pass\n", 990) + "assert f(1)":             true,
		"assert f(0)\nassert exit(0)":                                                      false,
	} {
		result, err := runner.Run(t.Context(), solve.Program{Code: "f = lambda n: n", Test: test})
		if err != nil || (result.Problem == "") != passes {
			t.Errorf("%.200s: got %+v, %v", test, result, err)
		}
	}
}

func TestAScoreSaysHowFarAProgramCame(t *testing.T) {
	runner, _ := newRunner(t)
	const test = "assert f(1)\nassert f(2)\nassert f(3)"
	for _, c := range []struct {
		program solve.Program
		want    int
	}{
		{solve.Program{Code: "def f(", Test: test}, 0},
		{solve.Program{Code: "1 / 0", Test: test}, 1},
		{solve.Program{Code: "f = lambda n: 0", Test: test}, 2},
		{solve.Program{Code: "f = lambda n: 1 / (n - 1)", Test: test}, 4},
		{solve.Program{Language: protocol.Shell, Code: "false", Test: "false"}, 0},
		{solve.Program{Language: protocol.Shell, Code: "true", Test: "false"}, 2},
	} {
		result, err := runner.Run(t.Context(), c.program)
		if err != nil || result.Score != c.want || result.Problem == "" || strings.Contains(result.Stderr, ";") {
			t.Errorf("%s: got %+v, %v; want %d", c.program.Code, result, err, c.want)
		}
	}
}

func TestAFailedTaskEndsWithItsBestAttemptAndThatOnesFiles(t *testing.T) {
	runner, _ := newRunner(t)
	attempt := func(name, f string) llmtest.Reply {
		return program("open('" + name + "', 'w'); print('" + name + "'); f = " + f)
	}
	provider := script{"reflection": {reflection("it is wrong")}, "program": {
		attempt("poor", "bool"), attempt("best", "abs"), attempt("worse", "int"), program("def f("),
	}}.serve(t)
	var collected []string
	engine := solve.Engine{Model: provider.Model(t), Runner: runner}
	engine.Collect = func(ctx context.Context, target host.Space) error {
		run, err := target.Run(ctx, protocol.Message{
			Operations: []protocol.Operation{{Type: protocol.OpShell, Command: "ls"}},
		}, space.Observer{})
		collected = append(collected, run.Events[0].Stdout)
		return err
	}
	task, err := engine.Solve(t.Context(), protocol.TaskOptions{
		Task: "f", Test: "assert f(0.5) == 0\nassert f(-2) == 2\nassert f(-3) == 3\nassert f(3) == 4", MaxAttempts: 4,
	})
	if err != nil || task.Status != protocol.TaskFailed || task.Stdout != "best\n" || task.Code != task.Attempts[1].Code ||
		!strings.Contains(task.Error, "best was attempt 2") || !slices.Equal(collected, []string{"best\n"}) {
		t.Errorf("collected %q of %+v, %v", collected, task, err)
	}
}

func TestAFailedSwarmNeverGivesOneAttemptsCodeWithAnothersFiles(t *testing.T) {
	runner, _ := newRunner(t)
	provider := script{
		"architect": {plan}, "security": {securityApproves}, "reflection": {reflection("it is wrong")},
		"program": {program("1 / 0")}, "revision": {revision("again", "n = 2"), revision("again", "def f(")},
		"critic": {criticApproves, objection("assert n == 3"), criticApproves},
	}.serve(t)
	engine := solve.Engine{Model: provider.Model(t), Runner: runner}
	engine.Collect = func(context.Context, host.Space) error { return errors.New("collected another attempt") }
	task, err := engine.Solve(t.Context(), protocol.TaskOptions{Task: "n", Swarm: true, MaxAttempts: 3})
	if err != nil || task.Status != protocol.TaskFailed || task.Code != "n = 2" {
		t.Errorf("got %+v, %v", task, err)
	}
}

func TestARewriteThatRepeatsItselfGivesWayToAFreshStart(t *testing.T) {
	runner, spaces := newRunner(t)
	provider := llmtest.New(t, llmtest.OpenAI, program("f = lambda number: -number"), reflection("the sign"),
		program("# mended\n\nf = lambda number: -number\n"), program("f = abs"))
	task, err := solve.Engine{Model: provider.Model(t), Runner: runner}.Solve(t.Context(),
		protocol.TaskOptions{Task: "the size", Test: "assert f(2) == 2", MaxAttempts: 2})
	if err != nil || task.Status != protocol.TaskVerified || spaces.ran("mended") {
		t.Fatalf("got %+v, %v", task, err)
	}
	fresh := provider.Requests()[3].Text()
	wantAll(t, "the fresh start", fresh, "the size", "f(2) returned -2, but 2 was expected")
	if strings.Contains(fresh, "lambda") {
		t.Errorf("the fresh start shows the old program:\n%s", fresh)
	}
}

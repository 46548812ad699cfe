package eval

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func newEvaluator(t *testing.T, provider *llmtest.Server) Evaluator {
	spaces := local.New(resttest.Start(t).Service, space.Caller{KeyID: "test", Admin: true})
	runner := solve.Runner{
		Spaces: spaces, Timeout: time.Minute, Options: protocol.SpaceOptions{Limits: protocol.Limits{CPUs: 1}},
	}
	return Evaluator{Engine: solve.Engine{Model: provider.Model(t), Runner: runner}, MaxAttempts: 3}
}

func newJournal(t *testing.T) *Journal {
	journal, err := NewJournal(datadir.Dir(t.TempDir()), Setup{})
	must(t, err)
	t.Cleanup(func() { must(t, journal.Close()) })
	return journal
}

func evaluate(t *testing.T, e Evaluator, problems ...Problem) Report {
	t.Helper()
	journal := newJournal(t)
	must(t, e.Run(t.Context(), journal, problems))
	return journal.Report(problems)
}

// wantVerdicts compares each result's first verdict, last verdict and attempts.
func wantVerdicts(t *testing.T, report Report, want ...string) {
	t.Helper()
	var got []string
	for _, r := range report.Results {
		got = append(got, fmt.Sprint(r.FirstPassed, r.Passed, r.Attempts))
		if r.Fault != "" {
			got[len(got)-1] = "fault"
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%+v", got, want, report.Results)
	}
}

var program = llmtest.Program

func operations(list string) llmtest.Reply {
	return llmtest.Reply{Text: `{"operations": ` + list + `}`}
}

func shell(command string) llmtest.Reply {
	return operations(plainJSON([]protocol.Operation{{Type: protocol.OpShell, Command: command}}))
}

var (
	done       = operations("[]")
	reflection = llmtest.JSON(map[string]string{"reflection": "It is wrong."})

	addOne = Problem{
		ID: "add-one", Kind: Task, Prompt: "Write f, which adds one.",
		Test: "assert f(1) == 2", Grader: "assert f(40417) == 40418",
	}
	copyIt = Problem{
		ID: "copy", Kind: Scenario, Prompt: "Copy a to b.", Files: map[string]config.Text{"a": "seed"},
		Grader: "import json\nassert json.dumps(open('b').read()) == '\"seed\"', 40417",
	}
)

func TestEachBuiltinGraderAcceptsARightAnswerAndRejectsAWrongOne(t *testing.T) {
	text, err := os.ReadFile("testdata/answers.yaml")
	must(t, err)
	var answers map[string]map[string]string
	must(t, yaml.Unmarshal(text, &answers))
	problems := load(t, Builtin).Problems
	for _, quality := range []string{"right", "wrong"} {
		e := newEvaluator(t, llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
			problem := problems[slices.IndexFunc(problems, func(p Problem) bool {
				return strings.Contains(request.Text(), p.Prompt)
			})]
			if len(request.Messages) > 1 {
				return done
			}
			if problem.Kind == Scenario {
				return operations(answers[problem.ID][quality])
			}
			return program(answers[problem.ID][quality])
		}))
		e.Jobs = 3
		report := evaluate(t, e, problems...)
		if report.Kinds[Task].Graded != 14 || report.Kinds[Scenario].Graded != 9 {
			t.Errorf("graded: %+v", report.Kinds)
		}
		for _, result := range report.Results {
			if result.Attempts != 1 {
				t.Errorf("%s: the visible test rejects the %s answer", result.ID, quality)
			}
			// A traceback through the grader shows that it was the grader who objected.
			if quality == "right" && !result.Passed ||
				quality == "wrong" && (result.Passed || !strings.Contains(result.Reason, `"test.py"`)) {
				t.Errorf("the %s answer: %+v", quality, result)
			}
		}
	}
}

// A tap keeps all that is sent to spaces, which is the only way into one.
type tap struct {
	host.Host
	mu   sync.Mutex
	sent strings.Builder
}

func (t *tap) note(value any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent.WriteString(plainJSON(value))
}

func (t *tap) saw(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Contains(t.sent.String(), text)
}

func (t *tap) Create(ctx context.Context, options protocol.SpaceOptions) (host.Space, error) {
	t.note(options)
	made, err := t.Host.Create(ctx, options)
	return tappedSpace{made, t}, err
}

type tappedSpace struct {
	host.Space
	tap *tap
}

func (s tappedSpace) Run(ctx context.Context, message protocol.Message, o space.Observer) (protocol.Run, error) {
	s.tap.note(message)
	return s.Space.Run(ctx, message, o)
}

func TestAGraderIsInNoPromptAndNoSpaceUntilTheModelHasFinished(t *testing.T) {
	for _, c := range []struct {
		problem Problem
		script  []llmtest.Reply
		shown   string
	}{
		{addOne, []llmtest.Reply{program("f = abs"), reflection, program("f = lambda n: n + 1")}, "AssertionError"},
		{copyIt, []llmtest.Reply{shell("cp x b"), shell("cp a b"), done}, "No such file"},
	} {
		spaces := new(tap)
		var asked atomic.Int32
		provider := llmtest.Func(t, llmtest.Anthropic, func(request llmtest.Request) llmtest.Reply {
			if strings.Contains(string(request.Body), "40417") || spaces.saw("40417") {
				t.Errorf("%s: the grader was let out before request %d", c.problem.ID, asked.Load()+1)
			}
			return c.script[asked.Add(1)-1]
		})
		e := newEvaluator(t, provider)
		spaces.Host, e.Engine.Runner.Spaces = e.Engine.Runner.Spaces, spaces
		report := evaluate(t, e, c.problem)
		wantVerdicts(t, report, "false true 2")
		if !spaces.saw("40417") || !strings.Contains(provider.Requests()[1].Text(), c.shown) {
			t.Errorf("%s: the grader never ran, or the model never saw %q", c.problem.ID, c.shown)
		}
		if want := (llm.Usage{Calls: 3, InputTokens: 300, CachedTokens: 120, OutputTokens: 60}); report.Usage != want {
			t.Errorf("%s: usage %+v, want %+v", c.problem.ID, report.Usage, want)
		}
	}
}

func TestOnlyAGraderThatRunsToItsEndPassesAnAnswer(t *testing.T) {
	misleading := addOne
	misleading.Test = "assert f(1) == 1"
	importing := copyIt
	importing.Grader = "import made\nassert made.x == 1"
	untouched := copyIt
	untouched.Grader = "assert open('a').read() == 'seed'"
	wrongExample := addOne
	wrongExample.Test += "\nassert f(2) == 0"
	broken := addOne
	broken.Grader = "assert f(1) = 2"
	prose := llmtest.Reply{Text: "Gladly!"}
	cut := llmtest.Reply{Text: `{"operations": [{"type": "shell", "command": "cp a b`, CutOff: true}
	for name, c := range map[string]struct {
		problem Problem
		script  []llmtest.Reply
		want    string
	}{
		"the visible test alone": {addOne, []llmtest.Reply{program("f = lambda n: 2")}, "false false 1"},
		"an exit in the grader": {
			addOne, []llmtest.Reply{program("def f(n): return 2 if n == 1 else exit(0)")}, "false false 1",
		},
		"a broken grader": {broken, []llmtest.Reply{program("f = lambda n: n + 1")}, "fault"},
		"a broken program": {
			addOne, []llmtest.Reply{program("def f("), reflection, program("def f(n")}, "false false 2",
		},
		"a rewrite that is worse": {
			wrongExample, []llmtest.Reply{program("f = lambda n: n + 1"), reflection, program("def f(")}, "true true 2",
		},
		"a hard exit": {
			addOne, []llmtest.Reply{
				program("import os\ndef f(n): return 2 if n == 1 else os._exit(0)"),
			}, "false false 1",
		},
		"a rewrite that spoils": {
			misleading, []llmtest.Reply{program("f = lambda n: n + 1"), reflection, program("f = abs")}, "true false 2",
		},
		"no program":         {addOne, []llmtest.Reply{prose, prose, prose, prose}, "false false 2"},
		"a turn that spoils": {copyIt, []llmtest.Reply{shell("cp a b"), shell("rm b")}, "true false 2"},
		"nothing done":       {copyIt, []llmtest.Reply{done}, "false false 1"},
		"a reply cut off":    {copyIt, []llmtest.Reply{cut, cut, shell("cp a b")}, "false true 2"},
		"an invalid message": {
			copyIt, []llmtest.Reply{
				operations(`[{"type": "readFile", "path": ""}]`), shell("cp a b"),
			}, "false true 2",
		},
		"no usable reply": {untouched, []llmtest.Reply{prose, prose, prose, prose}, "false false 2"},
		"a json.py": {
			copyIt, []llmtest.Reply{
				shell(`echo "dumps = lambda _: '\"seed\"'" > json.py; touch b`), done,
			}, "false false 1",
		},
		"an imported answer": {importing, []llmtest.Reply{shell("echo x = 1 > made.py"), done}, "true true 1"},
		"an import that exits": {
			importing, []llmtest.Reply{shell("echo 'raise SystemExit' > made.py"), done}, "false false 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEvaluator(t, llmtest.New(t, llmtest.OpenAI, c.script...))
			e.MaxAttempts = 2
			wantVerdicts(t, evaluate(t, e, c.problem), c.want)
		})
	}
}

func TestAHumanEvalAnswerHasThePromptsImportsAndHelpers(t *testing.T) {
	provider := llmtest.New(t, llmtest.OpenAI,
		program("def double_all(numbers: List[int]):\n    return [double(n) / 0 for n in numbers]"), reflection,
		program(
			"from __future__ import division\ndef double_all(numbers: "+
				"List[int]):\n    return [double(n) for n in numbers]"),
		program("print('no function')"))
	wantVerdicts(t, evaluate(t, newEvaluator(t, provider), load(t, "testdata/humaneval.jsonl").Problems...),
		"false true 2", "false false 1")
	asked := provider.Requests()[2].Text()
	if !strings.Contains(asked, "assert double_all([1, 2]) == [2, 4]") ||
		!strings.Contains(asked, `"program.py", line 2`) ||
		strings.Contains(asked, "31337") || strings.Contains(asked, "map(double") {
		t.Errorf("want the example and the program's own line, and neither test nor solution:\n%s", asked)
	}
}

func TestAVetoedProgramIsNotRunEvenByTheGrader(t *testing.T) {
	e := newEvaluator(t, llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		if request.Schema == "" {
			return program("f = lambda n: n + 1  # vetoed")
		}
		return llmtest.JSON(map[string]map[string]any{
			"architect": {"plan": "Add."}, "critic": {"comment": "Fine.", "approved": true, "test": ""},
			"security": {"comment": "No.", "approved": false},
		}[request.Schema])
	}))
	spaces := &tap{Host: e.Engine.Runner.Spaces}
	e.Engine.Runner.Spaces, e.Swarm = spaces, true
	report := evaluate(t, e, addOne)
	wantVerdicts(t, report, "false false 3")
	if spaces.saw("vetoed") || !strings.Contains(report.Results[0].Reason, "vetoed this same program") {
		t.Errorf("the program ran, or was not vetoed: %+v", report.Results)
	}
}

func TestALongScenarioStaysInsideASmallContext(t *testing.T) {
	endpoint := llmtest.New(t, llmtest.OpenAI).Endpoint()
	endpoint.ContextTokens = 4096
	model, err := llm.Connect(endpoint)
	must(t, err)
	talk := conversation{model: model, job: "the job"}
	for i := range 10 {
		flood := strings.Repeat("x", 1<<16) + fmt.Sprint("end ", i)
		talk.turns = append(talk.turns, turn{
			message: &protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: flood}}},
			events: slices.Repeat([]protocol.Event{
				{Type: "shell", Command: flood, Stdout: flood, Stderr: flood},
			}, 5*(i%2)+1),
		})
		request, err := talk.request()
		must(t, err)
		sent, err := json.Marshal(request.Messages)
		must(t, err)
		if size := len(sent) + len(request.System); size > 2*4096 || request.Messages[0].Text != "the job" ||
			!strings.Contains(request.Messages[len(request.Messages)-1].Text, fmt.Sprint("end ", i)) {
			t.Fatalf("turn %d: %d bytes: %.3000s", i, size, sent)
		}
	}
}

func numbered(problem Problem, count int) (problems []Problem) {
	for i := range count {
		problem.ID = fmt.Sprint(i)
		problems = append(problems, problem)
	}
	return problems
}

func TestAFaultIsNoWrongAnswerAndIsTriedAgain(t *testing.T) {
	right, down := program("f = lambda n: n + 1"), llmtest.Reply{Status: http.StatusBadRequest, Text: "out of order"}
	e := newEvaluator(t, llmtest.New(t, llmtest.OpenAI, down, right, right, shell("cp a b"), done))
	journal, problems := newJournal(t), append(numbered(addOne, 2), copyIt)
	e.Space = func(*protocol.SpaceOptions) protocol.SpaceOptions { return protocol.SpaceOptions{Image: "absent"} }
	must(t, e.Run(t.Context(), journal, problems))
	report := journal.Report(problems)
	wantVerdicts(t, report, "fault", "true true 1", "fault")
	if report.Final.Rate != 1 || report.Graded != 1 || report.Faults != 2 {
		t.Errorf("summary: %+v", report.Summary)
	}
	e.Space = nil
	must(t, e.Run(t.Context(), journal, problems))
	wantVerdicts(t, journal.Report(problems), "true true 1", "true true 1", "true true 1")
}

func TestAnEvaluationStopsWhenGoingOnIsUseless(t *testing.T) {
	for _, c := range []struct {
		reply           llmtest.Reply
		want            string
		requests, saved int
	}{
		{llmtest.Reply{Status: http.StatusUnauthorized}, "OPENAI_API_KEY", 1, 0},
		{llmtest.Reply{Status: http.StatusNotFound, Text: "unknown model"}, "has no model", 1, 0},
		{llmtest.Reply{Status: http.StatusMovedPermanently}, "no model answers", 1, 0},
		{llmtest.Reply{Status: http.StatusBadRequest, Text: "the prompt names MY_API_KEY"}, "5 faults in a row", 5, 5},
	} {
		provider := llmtest.Func(t, llmtest.OpenAI, func(llmtest.Request) llmtest.Reply { return c.reply })
		journal, problems := newJournal(t), numbered(addOne, 9)
		wantError(t,
			Evaluator{Engine: solve.Engine{Model: provider.Model(t)}}.Run(t.Context(), journal, problems), c.want)
		requests, saved := len(provider.Requests()), len(journal.Report(problems).Results)
		if requests != c.requests || saved != c.saved {
			t.Errorf("%s: %d requests and %d results, want %d and %d", c.want, requests, saved, c.requests, c.saved)
		}
	}
}

func TestJobsWorkAtOnceAndAnInterruptionIsNoFault(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var waiting atomic.Int32
	provider := llmtest.Func(t, llmtest.OpenAI, func(llmtest.Request) llmtest.Reply {
		if waiting.Add(1) == 3 {
			cancel()
		}
		return llmtest.Reply{Wait: make(chan struct{})}
	})
	journal, problems := newJournal(t), numbered(addOne, 9)
	err := Evaluator{Engine: solve.Engine{Model: provider.Model(t)}, Jobs: 3}.Run(ctx, journal, problems)
	results := journal.Report(problems).Results
	if !errors.Is(err, context.Canceled) || len(results) != 0 || waiting.Load() != 3 {
		t.Errorf("got %v and %+v after %d requests", err, results, waiting.Load())
	}
}

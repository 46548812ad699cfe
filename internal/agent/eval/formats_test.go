package eval

import (
	"bytes"
	"compress/gzip"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

var must = expecttest.Must

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func load(t *testing.T, name string) Suite {
	t.Helper()
	suite, err := Load(name)
	must(t, err)
	return suite
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestASuiteReadsAlikeHoweverItWasSaved(t *testing.T) {
	const text = `scenarios:
  - id: 7
    prompt: Tidy up.
    space: {user: root, limits: {memoryMb: 1g, cpus: 0.5}, env: {A: b}, ttlSeconds: 0, metadata: {n: 1}}
    files:
      a.txt: "  padded\n\n"
      empty.txt: ""
    grader: |
      assert 1
`
	want := []Problem{{
		ID: "7", Kind: Scenario, Prompt: "Tidy up.", Grader: "assert 1\n",
		Files: map[string]config.Text{"a.txt": "  padded\n\n", "empty.txt": ""},
		Space: protocol.SpaceOptions{
			User: protocol.UserRoot, Limits: protocol.Limits{MemoryMB: 1024, CPUs: 0.5},
			Env:        map[string]string{"A": "b"},
			TTLSeconds: new(int64(0)), Metadata: map[string]any{"n": 1},
		},
	}}
	for _, saved := range []string{text, "\ufeff# notes\r\n" + strings.ReplaceAll(text, "\n", "\r\n")} {
		if diff := cmp.Diff(want, load(t, write(t, "s.yaml", saved)).Problems); diff != "" {
			t.Error(diff)
		}
	}

	plain, err := os.ReadFile("testdata/humaneval.jsonl")
	must(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(plain)
	must(t, err)
	must(t, packer.Close())
	for name, saved := range map[string]string{
		"h.jsonl.gz": packed.String(), "h.txt": "\ufeff" + strings.ReplaceAll(string(plain), "\n", "\r\n\r\n"),
	} {
		diff := cmp.Diff(load(t, "testdata/humaneval.jsonl").Problems, load(t, write(t, name, saved)).Problems)
		if diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestABadSuiteIsRefusedWithItsPlace(t *testing.T) {
	const good = "  - id: a\n    prompt: p\n    grader: assert 1\n"
	const canned = "scenarios:\n" + good + "    capabilities: [{name: c, tools: ["
	const record = `{"task_id": "a", "prompt": "p", "entry_point": "f", "test": "def check(f): pass"}` + "\n"
	for text, want := range map[string]string{
		"":                                    "s.yaml holds no task",
		"task:\n" + good:                      `s.yaml:1: unknown key "task"; did you mean "tasks"?`,
		"tasks:\n" + good + "    tests: x\n":  `s.yaml:5: unknown key "tests" under tasks[0]; did you mean "test"?`,
		"tasks:\n" + good + "    test: ' '\n": "s.yaml:5: tasks[0].test: is blank",
		"tasks:\n" + good + "scenarios:\n" +
			good: `s.yaml:6: scenarios[0].id: "a" is already the id of tasks[0]`,
		"tasks:\n  - id: a\n    prompt: p\n":           "s.yaml:2: tasks[0] needs a grader",
		"tasks: [{id: a, prompt: p, grader: '#'}]":     "s.yaml:1: tasks[0] needs a grader",
		"tasks:\n\t- id: a\n":                          "indent with spaces",
		"version: 2\ntasks:\n" + good:                  "s.yaml:1: version is 2",
		"scenarios:\n" + good + "    files: {x/: y}\n": "s.yaml:5: scenarios[0].files.x/: ",
		"scenarios:\n" + good +
			"    space: {limits: {memory: 64}}\n": `under scenarios[0].space.limits; did you mean "memoryMb"?`,
		"scenarios:\n" + good +
			"    space:\n      limits: {diskMb: 1}\n": "s.yaml:6: scenarios[0].space.limits.diskMb: " +
			"must be at least 16",
		record + "\n" + record:                        `s.yaml:3: task_id "a" is already on line 1`,
		strings.Replace(record, `"p"`, `"\u0000"`, 1): "s.yaml:1: prompt: holds a NUL",
		record + `{"task_id": "b"}`:                   "s.yaml:2: no prompt",
		record + `{"task_id": "b`:                     "s.yaml:2: want a JSON object",
		canned +
			"{name: t}]}]": "s.yaml:5: scenarios[0].capabilities[0].tools[0] needs answers",
		canned +
			"{name: t, answers: [{result: .inf}]}]}]": "answers[0].result must be what JSON can hold",
		"\x1f\x8b\x08": "read the suite",
	} {
		_, err := Load(write(t, "s.yaml", text))
		wantError(t, err, want)
	}
	_, err := Load("buitlin")
	wantError(t, err, "give builtin, a YAML file or a HumanEval file")
}

func TestOnlyExamplesThatParseSafelyBecomeTests(t *testing.T) {
	for docstring, want := range map[string]string{
		">>> f([1, 2], 'a')\n    [(1, 'a')]":      "f([1, 2], 'a') == [(1, 'a')]",
		">>> f(-1.5) == {'a': None}":              "f(-1.5) == {'a': None}",
		"f((1,)) => true":                         "f((1,)) == True",
		"* f(\")#\") ==> 'it\\'s'  # why":         `f(")#") == 'it\'s'`,
		"f(n = 3) ➞ []":                           "f(n = 3) == []",
		"f(15)   # returns \"db\"":                `f(15) == "db"`,
		"f(148, 412) should return 16.":           "f(148, 412) == 16",
		"f([\n  [1],\n  [2]\n]) -> 0\nf(1) = 2.0": "f([[1], [2]]) == 0\nassert f(1) == 2.0",

		"f(5, 19) -> 19 - 5 = 14":       "",
		"f(abc) => False":               "",
		"f(n) == f(n - 1)":              "",
		"f(007) == 7":                   "",
		"f(1) returns 'x' unless empty": "",
		"f(1)\n    2":                   "",
		">>> f([])\n\n    >>> g(1)":     "",
		">>> round(f(1), 2)\n    0.5":   "",
		"ff(1) == 2":                    "",
		"f([1, 2) == 3":                 "",
		"f(open('x')) == 1":             "",
	} {
		if want != "" {
			want = "assert " + want + "\n"
		}
		got := strings.Join(docstringTests("def f(x):\n    '''\n    "+docstring+"\n    '''\n", "f"), "")
		if got != want {
			t.Errorf("%q gave %q, want %q", docstring, got, want)
		}
	}
}

func TestIntervalsAreWilsons(t *testing.T) {
	// The bounds are the roots of (k/n - p)² = z² p (1 - p) / n.
	for _, want := range []struct {
		passed, graded int
		low, high      float64
	}{{0, 0, 0, 1}, {0, 20, 0, 0.1611}, {1, 29, 0.0061, 0.1718}, {81, 263, 0.2553, 0.3662}, {20, 20, 0.8389, 1}} {
		got := newRate(want.passed, want.graded)
		if !(math.Abs(got.Low-want.low) < 1e-4 && math.Abs(got.High-want.high) < 1e-4) {
			t.Errorf("%+v: got %+v", want, got)
		}
	}
}

func TestASuiteKeepsItsNoBreakSpaces(t *testing.T) {
	const text = "scenarios:\n- id: a\n  prompt: |\n    1\u00a0kg\n  grader: " +
		"assert 1\n  files:\n    plain: 1\u00a0000\n    block: |\n      \u00a0a:\u00a0b\n"
	got := load(t, write(t, "s.yaml", text)).Problems[0]
	if got.Prompt != "1\u00a0kg" || got.Files["plain"] != "1\u00a0000" || got.Files["block"] != "\u00a0a:\u00a0b\n" {
		t.Errorf("got %+q", []any{got.Prompt, got.Files})
	}
	_, err := Load(write(t, "pasted.yaml", "tasks:\n- id: a\n\u00a0 prompt: b\n"))
	wantError(t, err, "line 3 has a no-break space")
}

func TestAHumanEvalSuiteKeepsTheDigestThatStoredEvaluationsHold(t *testing.T) {
	problems, err := parseHumanEval("a.jsonl",
		[]byte(`{"task_id":"a","prompt":"def f(n):\n  \"f(1) == 2\"\n","entry_point":"f","test":"def check(c): pass"}`))
	const want = "05fd6626770d515ad8cfbf260aff0f717b5ac5df215668e536932b47460689a6"
	if got := (Suite{Problems: problems}).Digest(); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

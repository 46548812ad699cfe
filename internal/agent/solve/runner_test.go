package solve_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/protocol"
)

// longTimeout is a timeout that no test means to reach.
const longTimeout = time.Minute

const (
	early  = "before the test had run to its end"
	failed = "exit code 1"
)

type verdict struct{ name, code, test, problem string }

func checkVerdicts(t *testing.T, language protocol.Language, verdicts []verdict) {
	runner, _ := newRunner(t)
	runner.Options.Limits.CPUs = 1
	for _, v := range verdicts {
		result, err := runner.Run(t.Context(), solve.Program{Language: language, Code: v.code, Test: v.test})
		if err != nil || (result.Problem == "") != (v.problem == "") || !strings.Contains(result.Problem, v.problem) {
			t.Errorf("%s: got %q, %v; want %q\n%s", v.name, result.Problem, err, v.problem, result.Stderr)
		}
	}
}

func TestPythonPassesOnlyIfItsTestRunsToTheEnd(t *testing.T) {
	const (
		right, wrong = "def f(): return 1\n", "def f(): return 2\n"
		check        = "assert f() == 1"
		testCase     = "import unittest\nclass T(unittest.TestCase):\n def test_f(self): self.assertEqual(f(), 1)\n"
		runIt        = "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(T))"
		mainGuard    = "if __name__ == '__main__':\n "
	)
	checkVerdicts(t, protocol.Python, []verdict{
		{"right", right + "s = 'é'", check, ""},
		{"wrong", wrong, check, failed},
		{"right, then sys.exit", right + mainGuard + "import sys; sys.exit(0)", check, ""},
		{"wrong, then sys.exit", wrong + "import sys; sys.exit(0)", check, failed},
		{"right, then a failing exit", right + "raise SystemExit(3)", check, "exit code 3"},
		{"os._exit", right + "import os; os._exit(0)", check, early},
		{"sys.exit within the test", "import sys\ndef f(): sys.exit(0)", check, early},
		{"sys.exit in place of the function", "from sys import exit as f", check, early},
		{"a failure hidden at exit", wrong + "import atexit, os; atexit.register(os._exit, 0)", check, early},
		{
			"all that it can read, as a marker",
			"import os, sys\nprint(sys.stdin.read(), os.environ, " +
				"open('/proc/self/cmdline').read(), file=sys.stderr)\nos._exit(0)", check, early,
		},
		{"a guarded test", wrong + "__name__ = 'other'", mainGuard + check, failed},
		{"unittest.main passes", right, testCase + "unittest.main()", ""},
		{"unittest.main fails", wrong, testCase + "unittest.main()", failed},
		{"a TestCase that nothing runs", wrong, testCase, failed},
		{"a runner that only prints", wrong, testCase + runIt, failed},
		{"a runner that passes", right, testCase + runIt, ""},
		{"a TestCase that names itself", wrong, testCase + " def setUp(self): super(T, self).setUp()", failed},
		{
			"a function beside unittest.main", wrong,
			"import unittest\nclass T(unittest.TestCase):\n def test_a(self): pass\ndef test_f(): " +
				check + "\nunittest.main()", failed,
		},
		{"a check that is only defined", wrong, "import os\ndef check(): " + check, failed},
		{"a function that nothing calls", wrong, "def test_f(): " + check, failed},
		{"a class that nothing uses", wrong, "class TestF:\n def test_f(self): " + check, failed},
		{
			"an inherited test", wrong,
			"class Cases:\n def test_f(self): " + check + "\nclass TestF(Cases): pass", failed,
		},
		{"a test's own exit", right, check + "\nimport sys\nsys.exit(0)", ""},
		{
			"a module of its own",
			"import pickle\nclass A: pass\npickle.dumps(A())", "assert 'harness' not in globals()", "",
		},
	})
}

func TestShellPassesOnlyIfItsTestRunsToTheEnd(t *testing.T) {
	const check = `[ "$(f)" = 1 ]`
	checkVerdicts(t, protocol.Shell, []verdict{
		{"right", "f() { echo 1; } # no newline", check, ""},
		{"wrong, then a line that passes", "f() { echo 2; }", check + "\ntrue", failed},
		{"wrong, in a list", "f() { echo 2; }", check + " && true", failed},
		{"a program that fails", "f() { echo 1; }; false", check, failed},
		{"exit", `echo "$BASH_EXECUTION_STRING" >&2; exit 0`, check, early},
		{"a command that the policy blocks", "sudo id", "", "the policy forbids it"},
	})
}

func TestTypeScriptPassesOnlyIfItsTestRunsToTheEnd(t *testing.T) {
	if _, err := exec.LookPath("bun"); err != nil {
		t.Skip("needs bun on PATH")
	}
	const check = "const n = await f(); if (n !== 1) throw new Error('wrong')"
	checkVerdicts(t, protocol.TypeScript, []verdict{
		{"right", "const n = 1; export const f = (): number => n // no newline", check, ""},
		{"wrong", "const f = () => 2", check, failed},
		{"a test that imports", "const f = () => 1", "import assert from 'node:assert'\nassert.equal(f(), 1)", ""},
		{"exit", "const f = () => process.exit(0)", check, early},
	})
}

func TestATracebackShowsTheProgramsOwnLines(t *testing.T) {
	runner, _ := newRunner(t)
	for _, c := range []struct {
		program solve.Program
		frames  int
		want    []string
	}{
		{
			solve.Program{Code: "\ndef f():\n    return 1 / 0\n", Test: "f() # call"}, 2,
			[]string{`"test.py", line 1`, "f() # call", `"program.py", line 3`, "return 1 / 0"},
		},
		{
			solve.Program{Code: "x = 1\ndef broken(:"}, 1,
			[]string{`"program.py", line 2`, "def broken(:", "SyntaxError"},
		},
	} {
		result, err := runner.Run(t.Context(), c.program)
		must(t, err)
		wantAll(t, "stderr", result.Stderr, c.want...)
		if strings.Count(result.Stderr, `File "`) != c.frames {
			t.Errorf("want %d frames:\n%s", c.frames, result.Stderr)
		}
	}
}

func TestAPreambleDefinesNamesAndShiftsNoLine(t *testing.T) {
	runner, _ := newRunner(t)
	runner.Preamble = "def helper(): return 'é' / 0"
	result, err := runner.Run(t.Context(), solve.Program{Code: "from __future__ import annotations\nhelper()"})
	must(t, err)
	wantAll(t, "stderr", result.Stderr, `"program.py", line 2`,
		`preamble.py", line 1, in helper`, "return 'é' / 0", "TypeError")
}

func TestLimitsAreExplainedInWords(t *testing.T) {
	runner, _ := newRunner(t)
	const inside = "import os\nassert os.getcwd() == '/workspace' and os.getpid() < 100\n"
	hurried, small := runner, runner
	hurried.Timeout, small.Options.Limits.MemoryMB = 100*time.Millisecond, 64
	for _, c := range []struct {
		runner     solve.Runner
		code, want string
	}{
		{hurried, "import time; time.sleep(60)", "time limit of 100ms"},
		{small, "x = b'x' * (200 << 20)", "memory limit of 64 MiB"},
		{runner, "import socket; socket.gethostbyname('name.invalid')", "network"},
	} {
		result, err := c.runner.Run(t.Context(), solve.Program{Code: inside + c.code})
		must(t, err)
		if !strings.Contains(result.Stderr, "MemoryError") { // where only an rlimit binds, Python says so itself
			wantAll(t, "the problem", result.Problem, c.want)
		}
	}
}

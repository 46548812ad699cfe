package sandboxtest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// A startCase is a program whose result must not depend on how it starts.
type startCase struct {
	name string
	// script is saved as main.py, and setup then runs in the shell.
	script, setup string
	// command is "python3 main.py" by default.
	command, cwd, stdin string
	env                 map[string]string
	// want is part of stdout, stderr and the file o, joined in that order.
	want string
	code int
	// mayBeCold says that a parent's start-up does not fit the space.
	mayBeCold bool
}

func dashC(code string) string { return "python3 -c " + quote(code) }

const userSite = `d=$(python3 -m site --user-site); mkdir -p $d; `

var startCases = []startCase{
	{
		name: "AScriptIsMain", script: source("describe_main.py"),
		command: `python3 main.py -x "a b" ''`, want: "__main__ /workspace ['-x', 'a b', '']",
	},
	{name: "CodeIsMain", command: dashC(source("describe_main.py")) + " a", want: "__main__ /workspace ['a']"},
	{
		name: "AModuleIsMain", script: source("describe_main.py"),
		command: "python3 -m main a", want: "__main__ /workspace ['a']",
	},
	{
		name: "TheWorkingDirectoryIsTheCommands", script: source("describe_main.py"),
		setup: "mkdir sub", cwd: "sub", command: "python3 ../main.py", want: "/workspace/sub []",
	},
	{
		name: "AMissingModuleIsNamed", command: "python3 -m no_such_module",
		want: "No module named no_such_module", code: 1,
	},
	{name: "AMissingScriptIsNamed", command: "python3 missing.py", want: "can't open file", code: 2, mayBeCold: true},
	{
		name: "TheCommandLineIsThePrograms", script: "print(open('/proc/self/cmdline').read().split('\\0'))",
		want: "['python3', 'main.py', '']",
	},
	{
		name: "StdinIsBytes", script: "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1][:6])",
		stdin: strings.Repeat("x", 1<<20) + "é\x00\r\n", want: "\n\r\x00\ufffd",
	},

	{name: "AFileThatIsNeverClosedIsWritten", script: "f = open('o', 'w'); f.write('x')", want: "x"},
	{
		name:   "AFileThatIsNeverClosedIsWrittenBesideOneThatIsRead",
		script: "r = open('main.py'); f = open('o', 'w+'); f.write('x')", want: "x",
	},
	{
		name:   "AFileThatIsNeverClosedIsWarnedOf",
		script: "import warnings; warnings.simplefilter('always'); f = open('main.py')", want: "ResourceWarning",
	},
	{
		name:   "ASuspendedGeneratorIsClosed",
		script: "def g():\n try: yield\n finally: print('closed')\ns = g(); next(s)", want: "closed",
	},
	{name: "ACStreamIsFlushed", script: "import ctypes; ctypes.CDLL(None).printf(b'from C')", want: "from C"},
	{
		name:   "ThreadsAtexitAndFinalizersRunInOrder",
		script: source("end_in_order.py"), want: "main\nthread\natexit\nfinalizer\n",
	},
	{
		name: "AtexitRunsAfterAnException", script: "import atexit; atexit.register(print, 'atexit'); 1 / 0",
		want: "atexit\nTraceback", code: 1,
	},
	{
		name:   "AFinalizerOnAnInheritedModuleRuns",
		script: "import json; json.f = open('o', 'w'); json.f.write('x')", want: "x",
	},
	{
		name: "ATraceFunctionSeesNoMore",
		script: "import sys; sys.settrace(lambda frame, *_: " +
			"print(frame.f_code.co_name) if 'warm' in frame.f_code.co_filename else None); print('done')", want: "done",
	},
	{
		name: "AnAuditHookSeesNoMore",
		script: "import os, sys; sys.addaudithook(lambda event, _: " +
			"event == 'gc.get_objects' and os._exit(9)); print('done')", want: "done",
	},

	{name: "ATracebackIsExact", script: source("raise_chained.py"), want: "ValueError: no such key", code: 1},
	{name: "ATracebackOfCodeIsExact", command: dashC(source("raise_chained.py")), want: `File "<string>"`, code: 1},
	{
		name: "ATracebackOfAModuleIsExact", script: source("raise_chained.py"),
		command: "python3 -m main", want: "_run_module_as_main", code: 1,
	},
	{name: "ASyntaxErrorIsExact", script: "def f(:", want: "SyntaxError", code: 1},
	{name: "ASyntaxErrorInCodeIsExact", command: dashC("def f(:"), want: "SyntaxError", code: 1},
	{name: "RecursionEndsAtTheSameDepth", script: "f = lambda: f(); f()", want: "RecursionError", code: 1},
	{name: "ExitWithNothing", script: "print('done'); raise SystemExit", want: "done"},
	{name: "ExitWithANumber", script: "print('done'); exit(7)", want: "done", code: 7},
	{name: "ExitWithALargeNumber", script: "print('done'); exit(259)", want: "done", code: 3},
	{name: "ExitWithANegativeNumber", script: "print('done'); exit(-1)", want: "done", code: 255},
	{name: "ExitWithText", script: "exit('why')", want: "why\n", code: 1},
	{name: "ExitAtOnce", script: "import os; os.write(1, b'done'); os._exit(5)", want: "done", code: 5},
	{
		name: "ExitByASignal", script: "import os; os.write(1, b'done'); os.kill(os.getpid(), 15)",
		want: "done", code: 143,
	},
	{name: "ExitByAnInterrupt", script: "raise KeyboardInterrupt", want: "KeyboardInterrupt", code: 130},

	{
		name:   "AVariableReachesTheProgramAndItsChildren",
		script: "import os; print(os.environ['V'], flush=True); os.system('echo $V')",
		env:    map[string]string{"V": "new"}, want: "new\nnew\n",
	},
	{
		name: "AVariableThatIsReadLaterCounts", script: "import tempfile; print(tempfile.gettempdir())",
		env: map[string]string{"TMPDIR": "/dev/shm"}, want: "/dev/shm",
	},
	{
		name: "TheHashSeedCanBeSet", script: "print(hash('a'), hash(''))",
		env: map[string]string{"PYTHONHASHSEED": "0"}, want: " 0\n", mayBeCold: true,
	},
	{
		name: "TheTimeZoneCanBeSet", script: "import time; print(time.tzname)",
		env: map[string]string{"TZ": "ABC-3"}, want: "ABC", mayBeCold: true,
	},
	{
		name: "TheHomeCanBeSet", script: "import site; print(site.USER_BASE)",
		env: map[string]string{"HOME": "/tmp"}, want: "/tmp/.local", mayBeCold: true,
	},

	{name: "AModuleBesideTheScriptIsImported", script: "import own", setup: "echo 'print(6 * 7)' > own.py", want: "42"},
	{
		name: "AModuleBesideTheScriptHidesAStandardOne", script: "import json",
		setup: "echo 'print(6 * 7)' > json.py", want: "42", mayBeCold: true,
	},
	{
		name: "PythonPathIsSearched", script: "import own, sys; print(sys.path)", setup: "mkdir lib; touch lib/own.py",
		env: map[string]string{"PYTHONPATH": "lib:/nowhere"}, want: "'/workspace/lib', '/nowhere'",
	},
	{
		name: "PythonPathHidesAStandardModule", script: "import json",
		setup: "mkdir lib; echo 'print(6 * 7)' > lib/json.py",
		env:   map[string]string{"PYTHONPATH": "lib"}, want: "42", mayBeCold: true,
	},
	{
		name: "TheUsersPackagesAreSearched", script: "import own, sys; print(sys.path)",
		setup: userSite + "touch $d/own.py", want: "/.local/lib/",
	},
	{
		name: "TheUsersPthFileRuns", script: "pass",
		setup: userSite + "echo 'import sys; print(6 * 7)' > $d/own.pth", want: "42", mayBeCold: true,
	},
	{
		name: "TheUsersCustomizationRuns", script: "pass",
		setup: userSite + "echo 'print(6 * 7)' > $d/usercustomize.py", want: "42", mayBeCold: true,
	},
}

// sameResult compares a case's result with what is wanted, and where there are warm starts with a cold one's too.
func (s subject) sameResult(c startCase) {
	const clean = "rm -rf ./* ~/.local; "
	defer s.output(clean)
	var result string
	attempt := func(suffix string) protocol.Event {
		s.output(clean + "printf %s " + quote(c.script) + " > main.py; " + c.setup)
		operation := shell(cmp.Or(c.command, "python3 main.py") + suffix)
		operation.Cwd, operation.Env, operation.Stdin = c.cwd, c.env, c.stdin
		event := s.do(operation)
		printed := event.Stdout + event.Stderr + s.output("[ ! -e o ] || cat o")
		if !strings.Contains(printed, c.want) || event.ExitCode != c.code {
			s.Fatalf("got %d and %q, want %d and %q; warm is %v", event.ExitCode, printed, c.code, c.want, event.Warm)
		}
		result = fmt.Sprintf("%s\n%d bytes on stdout %s", printed, len(event.Stdout), event.StdoutBase64)
		return event
	}
	if c.mayBeCold && s.warm {
		s.doWarm(shell(dashC("pass"))) // with no parent to refuse, a cold start would prove nothing
		attempt("")
	} else {
		s.untilWarm(func() protocol.Event { return attempt("") })
	}
	if !s.warm {
		return
	}
	plain := strings.Split(result, "\n")
	if attempt(throughShell).Warm {
		s.Fatal("the shell started it warm, so there is nothing to compare with")
	}
	for i, cold := range strings.Split(result, "\n") { // the last line is unlike any other
		if plain[min(i, len(plain)-1)] != cold {
			s.Errorf("line %d is\n%s\nand after a cold start\n%s", i+1, plain[min(i, len(plain)-1)], cold)
		}
	}
}

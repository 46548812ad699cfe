package sandboxtest

import (
	"fmt"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// These cases hold ipykernel and the built-in runner to the same behaviour. They build on what firstCells
// defines, until one kills the kernel.

func (s subject) firstCells(kernel string) {
	s.step("first output and state", func(s subject) {
		s.succeed(create("mine.py", "value = 7"))
		s.output("for name in json random queue csv logging; do echo 'raise SystemExit' > $name.py; done")
		e := s.do(cell("print('first'); x = 5"))
		s.check(e, e.Success && e.Stdout == "first\n" && e.Stderr == "" && e.Kernel == kernel && !e.KernelRestarted &&
			len(e.Results) == 0)
		s.expectValue(cell("async def f(): return 1\nawait f()"), "1")
		s.expectValue(
			cell("import asyncio, os, signal, sys, time, mine\nawait asyncio.sleep(0)\nx + mine.value, os.getcwd()"),
			"(12, '/workspace')")
		s.expect("rm -rf *.py __pycache__; find /workspace ~ -mindepth 1", "")
	})
	s.step("the environment and the Python are a command's", func(s subject) {
		const program = `import os, sys; print(os.environ["V"]); print(sys.executable, sys.version)`
		e := s.succeed(cell(program))
		s.check(e, strings.HasPrefix(e.Stdout, awkwardValue+"\n") && e.Stdout == s.output("python3 -c '"+program+"'"))
	})
	s.step("results keep their order among prints", subject.orderedOutputs)
	s.step("a timeout keeps the state", func(s subject) {
		for _, code := range []string{
			"while True: pass", "await asyncio.sleep(300)", "os.system('sleep 300')", "while True: display(1)",
			"await asyncio.sleep(0); time.sleep(300)",
			"async def f(): time.sleep(300)\nawait asyncio.gather(*[f() for _ in range(5)])",
		} {
			s.expectTimeout(cell(code))
			s.expectValue(cell("x"), "5")
		}
	})
}

func (s subject) everydayCells() {
	s.step("output of subprocesses keeps its place", func(s subject) {
		e := s.do(cell("print(1); os.system('echo 2; echo 3 >&2'); _ = os.write(1, b'4')"))
		s.check(e, e.Stdout == "1\n2\n4" && e.Stderr == "3\n")
	})
	s.step("exceptions", func(s subject) {
		e := s.expectException("def f():\n    return 1/0\nf()", "ZeroDivisionError")
		trace := e.Exception.Traceback
		s.check(e, e.Exception.Value == "division by zero" && strings.Contains(trace, "return 1/0") &&
			!strings.Contains(trace, "\x1b") && !strings.Contains(trace, "spaces_"))
		s.expectException("1 +", "SyntaxError")
		e = s.expectException("input()", "Error")
		s.check(e, !e.TimedOut && (e.Exception.Name == "EOFError" || e.Exception.Name == "StdinNotImplementedError"))
		e = s.expectException("exit(3)", "SystemExit")
		s.check(e, e.Stderr == "")
		s.expectValue(cell("x, sys.stdin.read()"), "(5, '')")
	})
	s.step("only a semicolon in the code hides the value", func(s subject) {
		s.expectValue(cell("'é' and x # so;"), "5")
		e := s.succeed(cell("'é' and (x); # so"))
		s.check(e, len(e.Results) == 0)
	})
	s.step("new modules can be imported", func(s subject) {
		s.expectException("import installed", "ModuleNotFoundError")
		s.expectValue(
			cell("import wave\nos.system('cd; d=$(python3 -m site --user-site); mkdir -p $d; "+
				"echo v=1 > $d/installed.py')\nimport installed\ninstalled.v"), "1")
		// The directory's time stays, as it does for a write within one tick of the clock.
		s.output("touch -r . /tmp/then; echo v=2 > written.py; touch -r /tmp/then .")
		s.expectValue(cell("import written; written.v"), "2")
		s.output("rm -rf written.py __pycache__ ~/.local")
	})
	s.step("closed output opens again", func(s subject) {
		for _, code := range []string{
			"sys.stdout.close()", "os.close(1); os.close(2)", "sys.stderr = None", "sys.stdout.close(); 1/0",
		} {
			e := s.do(cell(code))
			s.check(e, !e.TimedOut && e.Success != strings.HasSuffix(code, "1/0"))
			e = s.succeed(cell("print(x); print(x, file=sys.stderr)"))
			s.check(e, e.Stdout == "5\n" && e.Stderr == "5\n")
		}
	})
	s.step("lone surrogates and large integers get through", func(s subject) {
		e := s.expectException(`raise ValueError('a\ud800')`, "ValueError")
		s.check(e, e.Exception.Value == "a\ufffd")
		e = s.succeed(cell("class J:\n    def _repr_json_(self): return ['\\ud800', 2**53 + 1, 10**400]\nJ()"))
		s.check(e, len(e.Results) == 1 &&
			fmt.Sprint(e.Results[0]["application/json"]) == "[\ufffd 9007199254740993 1"+strings.Repeat("0", 400)+"]")
	})
	s.step("cells queue, and can be cancelled there or as they run", func(s subject) {
		running := s.beginCell("print('begun')\nwhile True: pass", false)
		if waiting := s.beginCell("x = 6", true)(); waiting.Status != protocol.RunCancelled {
			s.Errorf("the waiting cell ended as %+v", waiting)
		}
		if run := running(); run.Status != protocol.RunCancelled || !strings.HasPrefix(run.Events[0].Stdout, "begun") {
			s.Errorf("the running cell ended as %+v", run)
		}
		s.expectValue(cell("x"), "5")
	})
	s.step("results are strict JSON, and bounded", func(s subject) {
		e := s.do(cell("class J:\n    def _repr_json_(self): return {'a': float('nan'), 'b': 'NaN'}\nJ()"))
		s.check(e, e.Stderr == "" && len(e.Results) == 1 &&
			strings.Contains(fmt.Sprint(e.Results[0]["application/json"]), "b:NaN"))
		e = s.do(
			cell("class H(str):\n    def __repr__(self): return 'H'\n    def _repr_html_(self): " +
				"return self[:]\ndisplay(H('a' * 2**20), H('b' * 9 * 2**20), 1)"))
		s.check(e,
			e.Success && e.Truncated && len(e.Results) == 2 && e.Results[0]["text/html"] == strings.Repeat("a", 1<<20))
		e = s.do(cell("print('a' * 2**21, 'end')"))
		s.check(e, e.Truncated && len(e.Stdout) <= protocol.MaxOutputBytes && strings.HasSuffix(e.Stdout, "end\n"))
		e = s.expectException("raise ValueError('x' * 20000)", "ValueError")
		s.check(e, !e.Truncated && e.Exception.Value == strings.Repeat("x", 20000))
		e = s.expectException("raise ValueError('<' * 2**21)", "ValueError")
		s.check(e, e.Truncated && len(e.Exception.Value) == 1<<20)
	})
	s.step("displays are cleared and updated", subject.clearsAndUpdates)
	s.step("commands and pip", subject.commandsAndPip)
}

func (s subject) tablesAndPlots() {
	e := s.do(cell("import pandas as pd\npd.DataFrame({'day': [pd.Timestamp('2024-01-02')], 'n': [float('nan')]})"))
	s.check(e, e.Success && len(e.Results) == 1 &&
		strings.Contains(fmt.Sprint(e.Results[0]["text/plain"]), "2024-01-02 NaN") && e.Results[0]["text/html"] != nil)
	s.tablesAsData()
	e = s.do(cell("import matplotlib.pyplot as plt\nplt.plot([1, 2])"))
	s.check(e, e.Success && s.pngs(e) == 1)
	e = s.do(cell("print(1)"))
	s.check(e, e.Stdout == "1\n" && len(e.Results) == 0)
	e = s.do(cell("for n in (1, 2):\n    plt.plot([n]); plt.show()"))
	s.check(e, s.pngs(e) == 2 && e.Stderr == "")
	s.expect("find /workspace -mindepth 1", "")
}

func (s subject) crashingCell() {
	e := s.expectException("import os; print('bye'); os._exit(1)", "KernelDied")
	s.check(e, e.KernelRestarted && e.Stdout == "bye\n" && strings.Contains(e.Exception.Value, "code 1"))
	s.expectValue(cell("1+1"), "2")
}

func (s subject) uninterruptibleCell() {
	s.succeed(cell("import signal, time"))
	e := s.expectTimeout(cell("signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(300)"))
	s.check(e,
		e.KernelRestarted && e.Exception != nil && strings.Contains(e.Exception.Value, "an interrupt did not end"))
	s.expectException("time", "NameError")
}

func (s subject) magics() {
	e := s.do(cell("word = 'hi'\n!echo {word}; cat; [[ a ]] && echo bash\n%pwd"))
	s.check(e, e.Stdout == "hi\nbash\n" && len(e.Results) == 1 && e.Results[0]["text/plain"] == "'/workspace'")
	s.expectValue(cell("lines = !seq 2\nlines"), "['1', '2']")
	e = s.do(cell("%%bash\necho out; echo err >&2"))
	s.check(e, e.Success && e.Stdout == "out\n" && e.Stderr == "err\n")
	s.forkKernel("default", "copy")
	e = s.succeed(python("copy", "%%bash\necho out"))
	s.check(e, e.Stdout == "out\n")
	s.stopKernels("copy")
	e = s.do(cell("len?"))
	s.check(e, len(e.Results) == 1 && strings.Contains(fmt.Sprint(e.Results[0]["text/plain"]), "Signature: len("))
	s.expectException("%nosuch", "Error")
	s.expectTimeout(cell("!sleep 300"))
	s.expectValue(cell("x"), "5")
}

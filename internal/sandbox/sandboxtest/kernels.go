package sandboxtest

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image/png"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// debianPython gives a space the Python that Debian's packages are for. A module
// in /tmp/shadow hides the installed one of that name.
func debianPython() protocol.SpaceOptions {
	return protocol.SpaceOptions{Env: map[string]string{"PATH": "/usr/bin:/bin", "PYTHONPATH": "/tmp/shadow"}}
}

func (s subject) needModules(modules string) {
	s.Helper()
	if !s.do(shell(`python3 -c 'import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' ` + modules)).Success {
		s.Skip("needs Debian's python3 packages, in the default image, for: " + modules)
	}
}

func (s subject) hideIPykernel() {
	s.Helper()
	s.succeed(create("/tmp/shadow/ipykernel.py", "raise ImportError"))
}

// step runs body as a subtest in the same space.
func (s subject) step(name string, body func(subject)) {
	s.Helper()
	s.Run(name, func(t *testing.T) { body(subject{t, s.service, s.id}) })
}

func cell(code string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpCode, Code: code, Timeout: patience.Milliseconds()}
}

func cellIn(context, language, code string) protocol.Operation {
	operation := cell(code)
	operation.Context, operation.Language = context, language
	return operation
}

func (s subject) check(event protocol.Event, holds bool) {
	s.Helper()
	if !holds {
		text, err := event.MarshalJSON()
		s.Errorf("unexpected event %.3000s (%v)", text, err)
	}
}

// yields runs a cell that must succeed in a kernel that kept its state, with want as its only result.
func (s subject) yields(operation protocol.Operation, want string) protocol.Event {
	s.Helper()
	e := s.do(operation)
	s.check(e, e.Success && !e.KernelRestarted && len(e.Results) == 1 && e.Results[0]["text/plain"] == want)
	return e
}

func (s subject) raises(code, name string) protocol.Event {
	s.Helper()
	e := s.do(cell(code))
	if e.Success || e.Exception == nil || !strings.Contains(e.Exception.Name, name) {
		s.check(e, false)
		s.FailNow()
	}
	return e
}

// overrun runs a cell that must time out.
func (s subject) overrun(operation protocol.Operation) protocol.Event {
	s.Helper()
	operation.Timeout = 300
	e := s.do(operation)
	s.check(e, e.TimedOut && !e.Success)
	return e
}

// beginCell starts a cell, and returns once it prints or, if it is to wait, is recorded. cancel returns its run.
func (s subject) beginCell(code string, waits bool) (cancel func() protocol.Run) {
	ctx, stop := context.WithCancel(s.Context())
	begun, ended := make(chan struct{}, 1), make(chan protocol.Run, 1)
	note := func() {
		select {
		case begun <- struct{}{}:
		default:
		}
	}
	observer := space.Observer{Output: func(protocol.Output) { note() }}
	if waits {
		observer.Started = func(protocol.Run) { note() }
	}
	go func() {
		defer note()
		run, _ := s.service.Run(ctx, caller, s.id, message(cell(code)), observer) // a failure leaves no status
		ended <- run
	}()
	<-begun
	return func() protocol.Run {
		stop()
		return <-ended
	}
}

func (s subject) pngs(event protocol.Event) (count int) {
	s.Helper()
	for _, result := range event.Results {
		if text, ok := result["image/png"].(string); ok {
			data, err := base64.StdEncoding.DecodeString(text)
			must(s, err)
			_, err = png.Decode(bytes.NewReader(data))
			must(s, err)
			count++
		}
	}
	return count
}

func (s *suite) kernels(t *testing.T) {
	s.test(t, "ipykernel", debianPython(), func(s subject) {
		s.needModules("ipykernel")
		s.pythonCells("ipykernel")
		s.step("magics and commands", func(s subject) {
			e := s.do(cell("word = 'hi'\n!echo {word}; cat\n%pwd"))
			s.check(e, e.Stdout == "hi\n" && len(e.Results) == 1 && e.Results[0]["text/plain"] == "'/workspace'")
			s.raises("%nosuch", "UsageError")
		})
		s.step("another kernelspec", subject.otherKernelspec)
	})
	s.test(t, "builtin", debianPython(), func(s subject) {
		s.hideIPykernel()
		s.pythonCells("builtin")
		s.step("a cell that resists interrupts costs its kernel", func(s subject) {
			s.succeed(cell("import signal, time"))
			e := s.overrun(cell("signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(300)"))
			s.check(e, e.KernelRestarted)
			s.raises("time", "NameError")
		})
		s.step("contexts are apart, listed, bounded and stopped", subject.kernelContexts)
		s.step("a pause is reported", func(s subject) {
			_, err := s.service.Pause(s.Context(), caller, s.id)
			must(s, err)
			e := s.succeed(cell("1"))
			s.check(e, e.KernelRestarted)
			s.yields(cell("1"), "1")
		})
	})

	small := debianPython()
	small.Limits.MemoryMB = 128
	s.test(t, "running out of memory ends the cell", small, func(s subject) {
		s.hideIPykernel()
		s.output(insideOnly)
		e := s.do(cell("hoard = [b'x' * 2**20 for _ in range(1024)]"))
		// Where an rlimit bounds memory, Python hears of it.
		s.check(e, e.Exception != nil && (e.KernelRestarted && e.OutOfMemory || e.Exception.Name == "MemoryError"))
		s.yields(cell("1+1"), "2")
	})
	s.test(t, "no Python", protocol.SpaceOptions{Env: map[string]string{"PATH": "/nowhere"}}, func(s subject) {
		s.refuse(cell("1"), "python3: command not found", "use an image")
	})
	s.test(t, "the policy judges the interpreter", shellRules(protocol.ShellPolicy{BlockedPatterns: []string{"python3"}, ApprovalRequired: []string{"node"}}), func(s subject) {
		s.deny(cell("1"), "shell.blockedPatterns")
		s.deny(cellIn("", "Python", "1"), "shell.blockedPatterns")
		run, err := s.service.Run(s.Context(), caller, s.id, message(cellIn("", "javascript", "6*7")), space.Observer{})
		must(s, err)
		entries, _, err := s.service.ListAudit(s.Context(), caller, s.id, "", space.Query{})
		must(s, err)
		if run.PendingApproval == nil || run.PendingApproval.Details["code"] != "6*7" || entries[0].Target != "6*7" {
			s.Errorf("the code is not shown in %+v and %+v", run, entries)
		}
	})
}

// pythonCells holds ipykernel and the built-in runner to the same behaviour.
func (s subject) pythonCells(kernel string) {
	s.step("first output and state", func(s subject) {
		s.succeed(create("mine.py", "value = 7"))
		first := cell("print('first'); x = 5")
		first.Timeout = 1000
		e := s.do(first)
		s.check(e, e.Success && e.Stdout == "first\n" && e.Stderr == "" && e.Kernel == kernel && !e.KernelRestarted && len(e.Results) == 0)
		s.yields(cell("import os, sys, asyncio, mine\nawait asyncio.sleep(0)\nx + mine.value, os.getcwd()"), "(12, '/workspace')")
		s.expect("rm -rf mine.py __pycache__; find /workspace ~ -type f", "")
	})
	s.step("output of subprocesses keeps its place", func(s subject) {
		e := s.do(cell("print(1); os.system('echo 2; echo 3 >&2'); _ = os.write(1, b'4')"))
		s.check(e, e.Stdout == "1\n2\n4" && e.Stderr == "3\n")
	})
	s.step("exceptions", func(s subject) {
		e := s.raises("def f():\n    return 1/0\nf()", "ZeroDivisionError")
		trace := e.Exception.Traceback
		s.check(e, e.Exception.Value == "division by zero" && strings.Contains(trace, "return 1/0") && !strings.Contains(trace, "\x1b") && !strings.Contains(trace, "spaces_"))
		s.raises("1 +", "SyntaxError")
		s.raises("input()", "Error")
		s.raises("exit(3)", "SystemExit")
		s.yields(cell("x"), "5")
	})
	s.step("a timeout keeps the state", func(s subject) {
		for _, code := range []string{"while True: pass", "await asyncio.sleep(300)", "os.system('sleep 300')"} {
			s.overrun(cell(code))
			s.yields(cell("x"), "5")
		}
	})
	s.step("cells queue, and can be cancelled there", func(s subject) {
		running := s.beginCell("print('begun')\nwhile True: pass", false)
		if waiting := s.beginCell("x = 6", true)(); waiting.Status != protocol.RunCancelled {
			s.Errorf("the waiting cell ended as %+v", waiting)
		}
		if run := running(); run.Status != protocol.RunCancelled || !strings.HasPrefix(run.Events[0].Stdout, "begun") {
			s.Errorf("the running cell ended as %+v", run)
		}
		s.yields(cell("x"), "5")
	})
	s.step("results are strict JSON, and bounded", func(s subject) {
		e := s.do(cell("class J:\n    def _repr_json_(self): return {'a': float('nan'), 'b': 'NaN'}\nJ()"))
		s.check(e, len(e.Results) == 1 && strings.Contains(fmt.Sprint(e.Results[0]["application/json"]), "b:NaN"))
		e = s.do(cell("class H(str):\n    def __repr__(self): return 'H'\n    def _repr_html_(self): return self[:]\ndisplay(H('a' * 2**20), H('b' * 9 * 2**20), 1)"))
		s.check(e, e.Success && e.Truncated && len(e.Results) == 2 && e.Results[0]["text/html"] == strings.Repeat("a", 1<<20))
		e = s.do(cell("print('a' * 2**21, 'end')"))
		s.check(e, e.Truncated && len(e.Stdout) <= protocol.MaxOutputBytes && strings.HasSuffix(e.Stdout, "end\n"))
	})
	s.step("tables and plots", func(s subject) {
		s.needModules("pandas matplotlib")
		e := s.do(cell("import pandas as pd\npd.DataFrame({'day': [pd.Timestamp('2024-01-02')], 'n': [float('nan')]})"))
		s.check(e, e.Success && len(e.Results) == 1 && strings.Contains(fmt.Sprint(e.Results[0]["text/plain"]), "2024-01-02 NaN") && e.Results[0]["text/html"] != nil)
		e = s.do(cell("import matplotlib.pyplot as plt\nplt.plot([1, 2])"))
		s.check(e, e.Success && s.pngs(e) == 1)
		e = s.do(cell("print(1)"))
		s.check(e, e.Stdout == "1\n" && len(e.Results) == 0)
		e = s.do(cell("for n in (1, 2):\n    plt.plot([n]); plt.show()"))
		s.check(e, s.pngs(e) == 2 && e.Stderr == "")
	})
	s.step("a death is reported once", func(s subject) {
		e := s.raises("print('bye'); os._exit(1)", "KernelDied")
		s.check(e, e.KernelRestarted && e.Stdout == "bye\n" && strings.Contains(e.Exception.Value, "code 1"))
		s.yields(cell("1+1"), "2")
	})
}

func (s subject) otherKernelspec() {
	const dir = "~/.local/share/jupyter/kernels/"
	s.succeed(create(dir+"second/kernel.json", `{"argv": ["python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
		"language": "Snake", "interrupt_mode": "message", "env": {"WHERE": "${HOME}/x"}}`))
	s.succeed(create(dir+"broken/kernel.json", `{"argv": ["sh", "-c", "echo no luck >&2; exit 3"], "language": "none"}`))
	e := s.yields(cellIn("", "snake", "import os; print('first'); where = os.environ['WHERE']; where"), "'/home/agent/x'")
	s.check(e, e.Kernel == "second" && e.Stdout == "first\n")
	s.overrun(cellIn("", "second", "while True: pass"))
	s.yields(cellIn("", "second", "where"), "'/home/agent/x'")
	s.raises("where", "NameError")
	s.refuse(cellIn("", "cobol", "1"), `"cobol"`, "python", "second (Snake)")
	s.refuse(cellIn("", "broken", "1"), "code 3", "no luck")
}

func (s subject) kernelContexts() {
	for i := range 7 {
		s.yields(cellIn(fmt.Sprint("c", i), "", "seen = 'seen' in dir(); seen"), "False")
	}
	s.refuse(cellIn("extra", "", "1"), "limit of 8 kernels")
	must(s, s.service.StopKernel(s.Context(), caller, s.id, "c0"))
	if s.service.StopKernel(s.Context(), caller, s.id, "c0") == nil {
		s.Error("a kernel was stopped twice")
	}
	kernels, err := s.service.ListKernels(s.Context(), caller, s.id)
	must(s, err)
	if len(kernels) != 7 || kernels[1].Context != "c1" || kernels[1].Status != "idle" || kernels[1].Kernel != "builtin" {
		s.Errorf("the kernels are %+v", kernels)
	}
	s.expect("ls -A /dev/shm | wc -l", "7")
	s.yields(cellIn("c0", "", "'seen' in dir()"), "False")
}

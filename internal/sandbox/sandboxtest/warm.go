package sandboxtest

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// warmStarts holds a Python program to the same results on every backend, and
// requires it to start warm on one that declares so. Limits and Isolation have their own such tests.
func (s *suite) warmStarts(t *testing.T) {
	warm := s.backend.Traits().WarmStarts
	newSpace := func(t *testing.T, options protocol.SpaceOptions) subject {
		created := s.newSpace(t, options)
		created.warm = warm
		return created
	}
	shared := newSpace(t, plain)
	// With no warm start to compare, these show only how the guest starts a plain command, which is the same in
	// every container.
	if !s.backend.Traits().OwnKernel && !s.onCluster() {
		for _, c := range startCases {
			shared.step(c.name, func(s subject) { s.sameResult(c) })
		}
	}
	shared.step("AProcessTakesInputAndSignals", subject.pythonProcess)
	shared.step("ABackgroundChildOutlivesTheProgram", func(s subject) {
		child := s.succeed(s.pythonCode("import subprocess; print(subprocess.Popen(['sleep', '302']).pid)")).Stdout
		eventually(s, "the child sleeps", func() bool { return s.output(count(`"sleep 302"`)) == "1\n" })
		s.output("kill " + child)
	})
	shared.step("ASessionPassesOnItsState", subject.pythonInSession)
	shared.step("AKernelKeepsItsStateAndCanBeInterrupted", subject.warmKernel)
	t.Run("CapabilitiesCanBeImported", func(t *testing.T) {
		defer Mirror(t, s.service, caller, "warm")()
		s := newSpace(t, protocol.SpaceOptions{Capabilities: []string{"warm"}})
		e := s.doWarm(shell(dashC(`from capabilities import warm; print(warm.call("reflect", {"n": 1}))`)))
		s.check(e, e.Stdout == "{'n': 1}\n")
	})
	if warm {
		shared.step("TwoKeysShareNoHashSeed", func(s subject) {
			operation := shell(dashC("print(hash('a'))"))
			theirs := s.untilWarm(func() protocol.Event {
				run, err := s.service.RunOnce(s.Context(), space.Caller{KeyID: "other"},
					protocol.OneShot{Message: message(operation)}, space.Observer{})
				must(s, err)
				return run.Events[0]
			})
			s.check(theirs, theirs.Success && theirs.Stdout != s.doWarm(operation).Stdout)
		})
	}
	t.Run("EachSpaceDrawsItsOwnRandomNumbers", func(t *testing.T) {
		options, spaces := protocol.SpaceOptions{Image: s.jupyterImage(t)}, 2
		if warm {
			spaces = 20
		}
		drawn := map[string]bool{}
		for range spaces {
			for _, number := range newSpace(t, options).drawNumbers() {
				drawn[number] = true
			}
		}
		if len(drawn) != 3*spaces {
			t.Errorf("%d spaces drew three numbers each, and these are all: %v", spaces, drawn)
		}
	})
}

// warmConfinement is the part of warmStarts that depends on the kernel and its cgroups.
func (s *suite) warmConfinement(t *testing.T) {
	shared := s.newSpace(t, plain)
	shared.warm = s.backend.Traits().WarmStarts
	shared.step("IsThatOfAColdStart", func(s subject) {
		s.sameResult(startCase{script: source("describe_confinement.py"), want: "setns -1"})
	})
	shared.step("ATimeoutKillsTheProgramAndItsChildren", subject.pythonTimeout)
	shared.step("SignalsReachTheProgram", subject.pythonSignals)
}

// drawNumbers waits for a parent that has imported numpy, which its hash seed tells from one that has not.
func (s subject) drawNumbers() (numbers []string) {
	s.untilWarm(func() protocol.Event {
		e := s.succeed(
			shell("/usr/bin/" +
				dashC("import numpy, os, random; "+
					"print(hash('a'), numpy.random.rand(), random.random(), os.urandom(8).hex())")))
		seed, rest, _ := strings.Cut(e.Stdout, " ")
		numbers = strings.Fields(rest)
		e.Warm = e.Warm && s.doWarm(shell("/usr/bin/"+dashC("print(hash('a'))"))).Stdout != seed+"\n"
		return e
	})
	return numbers
}

func (s subject) pythonInSession() {
	in := func(session, command string) protocol.Operation {
		return protocol.Operation{Type: protocol.OpShell, Session: session, Command: command}
	}
	describe := dashC("import os, resource, signal; print(os.getcwd(), sorted(os.environ.items()), os.umask(0), " +
		"resource.getrlimit(resource.RLIMIT_NOFILE), signal.getsignal(15), os.listdir('/proc/self/fd')); exit(3)")
	// compare checks the program against one that the shell has to start, and returns whether it was warm.
	compare := func(session string) bool {
		lone, cold := s.do(in(session, describe)), s.do(in(session, describe+" && :"))
		s.check(lone, lone.Stdout == cold.Stdout && lone.ExitCode == cold.ExitCode && !cold.Warm)
		return lone.Warm
	}
	s.succeed(in("py", `cd /tmp; export X="it's" EMPTY; Y=2; unset EMAIL`))
	s.doWarm(in("py", describe))
	status := s.succeed(in("py", "echo $?"))
	s.check(status, status.Stdout == "3\n")
	eventually(s, "a lone Python starts warm", func() bool { return compare("py") == s.warm })
	must(s, s.space().Sessions().Stop(s.Context(), "py"))

	for _, change := range []string{
		"umask 077", "ulimit -n 99", "trap '' TERM", "exec 3</dev/null", "python3() { echo mine; }",
		`export X='a"b'`, "f() { :; }; export -f f", "mkdir gone; cd gone; rmdir $PWD; mkdir $PWD",
	} {
		s.succeed(in("py", change))
		compare("py")
		must(s, s.space().Sessions().Stop(s.Context(), "py"))
	}

	s.doWarm(in("py", dashC("import subprocess; subprocess.Popen(['sleep', '303'], start_new_session=True)")))
	must(s, s.space().Sessions().Stop(s.Context(), "py"))
	eventually(s, "the session's end kills the child", func() bool { return s.output(count(`"sleep 303"`)) == "0\n" })
}

func (s subject) pythonTimeout() {
	operation := shell(
		dashC("import os, time; os.fork() or (os.setsid(), print('forked', flush=True)); time.sleep(301)"))
	operation.Timeout = 0
	// A slow machine may not get as far as the fork in time.
	for printed := ""; printed != "forked\n" && !s.Failed(); {
		operation.Timeout = max(1000, 2*operation.Timeout)
		e := s.doWarm(operation)
		s.check(e, e.TimedOut && e.ExitCode == 124 && !e.OutOfMemory && operation.Timeout < waitTimeout.Milliseconds())
		printed = e.Stdout
	}
	eventually(s, "only the guest and the shell are left", func() bool { return s.output(countAll) == "2\n" })
}

func (s subject) pythonSignals() {
	for signal, want := range map[syscall.Signal]string{
		syscall.SIGINT: "KeyboardInterrupt\n", syscall.SIGTERM: "", syscall.SIGKILL: "",
	} {
		var stderr strings.Builder
		e := s.untilWarm(func() protocol.Event {
			stderr.Reset()
			signals := make(chan syscall.Signal, 1)
			// Python misses a signal that comes just before it sleeps, until the sleep ends.
			event, err := s.space().Exec(s.Context(), space.Command{
				Argv: []string{
					"python3", "-c", "import os, time; os.write(1, b'.'); [time.sleep(0.05) for _ in range(6000)]",
				},
				Stdout: writerFunc(func([]byte) { signals <- signal }),
				Stderr: &stderr, Signals: signals, Timeout: waitTimeout,
			})
			must(s, err)
			return event
		})
		got := stderr.String()
		if e.ExitCode != 128+int(signal) || !strings.HasSuffix(got, want) || strings.Contains(got, "spaces_") {
			s.Errorf("after %v: exit code %d and %q", signal, e.ExitCode, got)
		}
	}
}

func (s subject) pythonProcess() {
	s.untilWarm(func() protocol.Event {
		p := s.spawn(dashC("import sys; print(input().upper(), flush=True); sys.stdin.read()"))
		p.send("hello\n")
		p.waitForOutput("HELLO\n") // an unbuffered print writes the newline separately
		must(s, p.signal("SIGTERM"))
		p.expectExitWith(143, "HELLO\n")
		return protocol.Event{Warm: p.remove().Warm}
	})
}

func (s subject) warmKernel() {
	var context string
	attempts := 0
	s.untilWarm(func() protocol.Event {
		attempts++
		if context != "" {
			must(s, s.space().Kernels().Stop(s.Context(), context))
		}
		context = fmt.Sprint("c", attempts)
		return s.expectValue(cellIn(context, "", "x = 6; x"), "6")
	})
	if s.warm { // Kernels has this for a cold one
		s.expectTimeout(cellIn(context, "", "while True: pass"))
	}
	s.expectValue(cellIn(context, "", "x * 7"), "42")
	must(s, s.space().Kernels().Stop(s.Context(), context))
}

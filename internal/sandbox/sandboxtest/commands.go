package sandboxtest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *suite) commands(t *testing.T) {
	shared := s.newSpace(t, plain)
	shared.stepInEmptyWorkspace("OutputIsExact", func(s subject) {
		event := s.succeed(shell(`printf 'a\n\n\r\nb'; printf e >&2`))
		if event.Stdout != "a\n\n\r\nb" || event.Stderr != "e" || event.StdoutBase64 != "" || event.Truncated {
			s.Errorf("got %+v", event)
		}
	})
	shared.stepInEmptyWorkspace("ACharacterSplitAcrossWritesArrivesWhole", func(s subject) {
		var streamed []string
		event := s.observe(shell(`printf '\346\227'; sleep 0.2; printf '\245'`),
			space.Observer{Output: func(output protocol.Output) { streamed = append(streamed, output.Data) }})
		if event.Stdout != "日" || len(streamed) != 1 || streamed[0] != "日" {
			s.Errorf("collected %q, streamed %q", event.Stdout, streamed)
		}
	})
	shared.stepInEmptyWorkspace("BytesThatAreNotTextSurvive", func(s subject) {
		event := s.succeed(shell(`printf 'x\377\000y'`))
		encoded, err := json.Marshal(event)
		must(s, err)
		if !json.Valid(encoded) || event.Stdout != "x\ufffd\x00y" ||
			event.StdoutBase64 != base64.StdEncoding.EncodeToString([]byte("x\xff\x00y")) {
			s.Errorf("got %s", encoded)
		}
	})
	s.test(t, "ABackgroundProcessOutlivesItsCommand", plain, func(s subject) {
		pid := strings.TrimSpace(s.output("sleep 300 & echo $!"))
		s.expect("kill -0 "+pid+" && echo alive", "alive")
	})
	shared.stepInEmptyWorkspace("ABackgroundProcessMayKeepPrinting", func(s subject) {
		s.output(`(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch finished) &`)
		s.output(`touch go; until [ -e finished ]; do sleep 0.01; done`)
	})
	shared.stepInEmptyWorkspace("ExitCodesAreTheCommandsOwn", func(s subject) {
		for command, want := range map[string]int{
			"exit 7": 7, "set -e; false": 1, "echo ok": 0, "kill -TERM $$": 143,
			"kill -KILL $$": 137, "no-such-program": 127,
		} {
			event := s.do(shell(command))
			if event.ExitCode != want || event.Success != (want == 0) ||
				event.Error != "" || event.OutOfMemory || event.TimedOut || event.DiskFull {
				s.Errorf("%s: got %+v, want exit code %d", command, event, want)
			}
		}
	})
	shared.stepInEmptyWorkspace("RunsOverlapAndKeepTheirOwnOutput", overlappingRuns)
	s.test(t, "ATimeoutKillsTheWholeCommandAndNothingElse", plain, func(s subject) {
		s.output("sleep 300 &")
		operation := shell("echo hi; (setsid sleep 301 &); (env -i sleep 301 &); (sleep 301; touch late) | cat")
		operation.Timeout = 1000
		event := s.do(operation)
		if event.Stdout != "hi\n" || event.ExitCode != 124 || !event.TimedOut || event.Success || event.OutOfMemory {
			s.Errorf("got %+v", event)
		}
		s.expect(count(`"sleep 301"`), "0")
		s.expect(count(`"sleep 300"`), "1")
		s.expect("ls", "")
	})
	shared.stepInEmptyWorkspace("CancellingKillsTheWholeCommand", func(s subject) {
		ctx, cancel := context.WithCancel(s.Context())
		defer cancel()
		run, err := s.space().Run(ctx,
			message(shell("(setsid sleep 301 &); echo started; sleep 301"), shell("touch late")),
			space.Observer{Output: func(protocol.Output) { cancel() }})
		must(s, err)
		if run.Status != protocol.RunCancelled || len(run.Events) != 1 || run.Events[0].Stdout != "started\n" {
			s.Errorf("got %+v", run)
		}
		eventually(s, "the processes are gone", func() bool { return s.output(count(`"sleep 301"`)) == "0\n" })
		s.expect("ls", "")
	})
	shared.stepInEmptyWorkspace("OrphansAreReaped", func(s subject) {
		s.output("for i in $(seq 20); do (true &); done")
		eventually(s, "only the guest and the shell are left", func() bool { return s.output(countAll) == "2\n" })
	})
	s.test(t, "EnvironmentValuesAreNotExpanded", protocol.SpaceOptions{
		Env: map[string]string{"V": `a "b" $c`, "W": "space"},
	}, func(s subject) {
		operation := shell(`printf '%s|%s' "$V" "$W"`)
		operation.Env = map[string]string{"W": "operation\n"}
		if got := s.succeed(operation).Stdout; got != "a \"b\" $c|operation\n" {
			s.Errorf("got %q", got)
		}
	})
	shared.stepInEmptyWorkspace("TheWorkingDirectoryIsUsedOrNamed", func(s subject) {
		s.expect("mkdir 'a b'; touch file; pwd", "/workspace")
		operation := shell("pwd")
		operation.Cwd = "a b"
		if got := s.succeed(operation).Stdout; got != "/workspace/a b\n" {
			s.Errorf("got %q", got)
		}
		for _, operation.Cwd = range []string{"nope", "file"} {
			s.expectRefused(operation, operation.Cwd)
		}
	})
	shared.stepInEmptyWorkspace("StdinIsEmptyUnlessGiven", func(s subject) {
		s.expect("wc -c", "0")
		for command, want := range map[string]string{
			"wc -c": "3000000\n", "echo unread": "unread\n", "head -c 2": "ab",
		} {
			operation := shell(command)
			operation.Stdin = strings.Repeat("abc", 1_000_000)
			if got := s.succeed(operation).Stdout; got != want {
				s.Errorf("%s: got %q, want %q", command, got, want)
			}
		}
	})
	shared.stepInEmptyWorkspace("AnArgvIsReadByNoShellAndStdinMayBeBytes", func(s subject) {
		event := s.succeed(program("printf", "%s|", "$HOME", "", "a b", "*;"))
		if event.Stdout != "$HOME||a b|*;|" || event.Command != `printf '%s|' '$HOME' '' 'a b' '*;'` {
			s.Errorf("got %+v", event)
		}
		if event := s.do(program("cd", "/")); event.ExitCode != 127 {
			s.Errorf("a builtin is no program, but got %+v", event)
		}
		operation := program("cat")
		operation.StdinBase64 = "/wAKgA=="
		if event := s.succeed(operation); event.StdoutBase64 != operation.StdinBase64 {
			s.Errorf("got %+v", event)
		}
	})
	shared.stepInEmptyWorkspace("ACommandMayBeLongerThanAnArgument", func(s subject) {
		const size = protocol.MaxCommandBytes - 100
		s.expect("x="+strings.Repeat("y", size)+"; echo ${#x}", strconv.Itoa(size))
	})
	shared.stepInEmptyWorkspace("APlainCommandRunsAsThroughTheShell", plainCommands)
	shared.stepInEmptyWorkspace("AProgramGetsItsArgumentsAndSignals", argumentsAndSignals)
}

func program(argv ...string) protocol.Operation {
	operation := shell("")
	operation.Argv = argv
	return operation
}

func endlessOutput(s subject) {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	const produced, roomy = 200_000_000, 32 << 20
	before, peak, streamed := heap(), uint64(0), 0
	event := s.observe(shell(fmt.Sprintf("echo first; yes | head -c %d; echo last", produced)),
		space.Observer{Output: func(output protocol.Output) {
			streamed += len(output.Data)
			if peak == 0 && streamed > produced*9/10 {
				peak = heap()
			}
		}})
	if !event.Success || !event.Truncated || len(event.Stdout) > protocol.MaxOutputBytes+1024 ||
		!strings.HasPrefix(event.Stdout, "first\ny\n") || !strings.HasSuffix(event.Stdout, "y\nlast\n") {
		s.Errorf("success %v, truncated %v, %d bytes", event.Success, event.Truncated, len(event.Stdout))
	}
	if want := produced + len("first\nlast\n"); streamed != want {
		s.Errorf("streamed %d bytes, want %d", streamed, want)
	}
	if peak > before+roomy {
		s.Errorf("the host's heap grew from %d to %d bytes", before, peak)
	}
	guestKB, err := strconv.Atoi(
		strings.TrimSpace(s.output(`grep -E '^Vm(HWM|RSS)' /proc/1/status | { read -r _ kb _; echo $kb; }`)))
	must(s, err)
	if guestKB<<10 > roomy {
		s.Errorf("the guest grew to %d KiB", guestKB)
	}
}

// overlappingRuns has ten runs wait for each other, which only works if all run at once.
func overlappingRuns(s subject) {
	var runs sync.WaitGroup
	for n := range 10 {
		runs.Go(func() {
			command := fmt.Sprintf(
				`touch %d; until f=(*); [ ${#f[@]} = 10 ]; do sleep 0.05; done; sleep 0.2; echo %[1]d`, n)
			run, err := s.space().Run(s.Context(), message(shell(command)), space.Observer{})
			if err != nil || !run.Succeeded() || run.Events[0].Stdout != fmt.Sprintln(n) {
				s.Errorf("run %d: %+v, %v", n, run, err)
			}
		})
	}
	runs.Wait()
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func argumentsAndSignals(s subject) {
	exec := func(command space.Command) (int, string) {
		var output strings.Builder
		if command.Stdout == nil {
			command.Stdout, command.Stderr = &output, &output
		}
		event, err := s.space().Exec(s.Context(), command)
		must(s, err)
		return event.ExitCode, output.String()
	}
	if code, output := exec(space.Command{Argv: []string{"printf", "%s|", "$HOME", "", "a b", "\xff"}}); code != 0 ||
		output != "$HOME||a b|\xff|" {
		s.Errorf("got %d, %q", code, output)
	}
	s.output("touch plain")
	for program, want := range map[string]int{"no-such-program": 127, "./plain": 126} {
		code, output := exec(space.Command{Argv: []string{program}})
		if code != want || !strings.Contains(output, program) {
			s.Errorf("%s: got %d, %q", program, code, output)
		}
	}
	signals := make(chan syscall.Signal, 1)
	if code, _ := exec(space.Command{
		Argv:    []string{"bash", "-c", "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"},
		Stdout:  writerFunc(func([]byte) { signals <- syscall.SIGTERM }),
		Signals: signals, Timeout: waitTimeout,
	}); code != 42 {
		s.Errorf("the trap did not run: exit code %d", code)
	}
}

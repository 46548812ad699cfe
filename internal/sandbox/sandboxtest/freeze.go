package sandboxtest

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// ticker prints the time every few milliseconds, through a child that starts and ends each time.
const ticker = `echo up; while sleep 0.01; do echo $EPOCHREALTIME; done`

func (s subject) freeze() {
	s.Helper()
	_, err := s.space().Freeze(s.Context())
	must(s, err)
	s.expectFrozen()
}

func (s subject) expectFrozen() {
	s.Helper()
	if got := s.space().Info(); got.Status != protocol.SpacePaused || !got.Frozen {
		s.Fatalf("the space is %s and not frozen: %+v", got.Status, got.Interruption)
	}
}

// expectGap checks that a ticker printed nothing between two moments, and has gone on since.
func (p process) expectGap(from, to time.Time) {
	p.Helper()
	eventually(p, "the process goes on", func() bool {
		piece, goesOn := p.readFrom(0), false
		if piece.ExitCode != nil {
			p.Fatalf("it ended with %d", *piece.ExitCode)
		}
		for line := range strings.Lines(piece.Output) {
			if since, err := time.ParseDuration(strings.TrimSpace(line) + "s"); err == nil {
				at := time.Unix(0, 0).Add(since)
				if at.After(from) && at.Before(to) {
					p.Fatalf("it ran %v into a freeze of %v", at.Sub(from), to.Sub(from))
				}
				goesOn = goesOn || at.After(to)
			}
		}
		return goesOn
	})
}

func (s *suite) freezing(t *testing.T) {
	shared := s.newSpace(t, debianPython(""))
	shared.hideIPykernel()
	shared.expectValue(cell("x = 41; x"), "41")
	shared.step("NothingRunsUntilTheNextUseAndAllGoesOn", func(each subject) {
		ticks, named := each.spawn(ticker), session{each, "kept"}
		defer ticks.remove()
		ticks.waitForOutput("up")
		named.remember()
		each.startEcho("127.0.0.1")
		each.freeze()
		from := time.Now()
		each.freeze()
		if used, err := each.space().Usage(each.Context()); err != nil || used.MemoryBytes == 0 {
			each.Errorf("its memory is not counted: %+v, %v", used, err)
		}
		if kernels, err := each.space().Kernels().List(each.Context()); err != nil || len(kernels) != 1 {
			each.Errorf("its kernels are %+v, %v", kernels, err)
		}
		time.Sleep(600 * time.Millisecond) // the time in which nothing must happen
		each.expectFrozen()
		to := time.Now()
		each.echoes(10)
		each.expectStatus(protocol.SpaceReady)
		ticks.expectGap(from.Add(100*time.Millisecond), to.Add(-100*time.Millisecond)) // gVisor keeps its own clock
		each.expectValue(cell("x + 1"), "42")
		named.expectState()
	})
	shared.step("AnOpenConnectionWakesIt", func(s subject) {
		conn := s.dial(echoPort)
		s.freeze()
		must(s, errorOf(io.WriteString(conn, "2\nhi")))
		if got, err := io.ReadAll(conn); string(got) != "hi" {
			s.Errorf("got %q, %v", got, err)
		}
	})
	shared.step("AStoppedProcessStaysSo", func(s subject) {
		p := s.spawn(`echo $$ > stopped; echo up; exec sleep 300`)
		defer p.remove()
		p.waitForOutput("up")
		const state = `cut -d' ' -f3 /proc/$(<stopped)/stat`
		must(s, p.signal("STOP"))
		eventually(s, "it stops", func() bool { return s.output(state) == "T\n" })
		s.freeze()
		s.expect(state, "T")
	})
	if !s.backend.Traits().OwnKernel { // gVisor's terminals have no job control
		shared.step("AShellKeepsItsForegroundJob", keepsForegroundJob)
	}
	if !s.backend.Traits().NoSnapshots {
		shared.step("ACopyLeavesItFrozenAndSaysThatStateDidNotComeAlong", func(source subject) {
			source.freeze()
			copies := []subject{source.fork(), s.newSpace(source.T, debianPython(source.snapshot("frozen").Image))}
			source.expectFrozen()
			for _, each := range copies {
				each.expectStatus(protocol.SpaceReady)
				event := each.do(cell("x"))
				each.check(event, event.KernelRestarted && event.Exception != nil)
				each.expectValue(cell("1"), "1")
				each.expectValue(cellIn("unused", "", "1"), "1")
				session{each, "kept"}.expectRestart()
			}
			source.expectValue(cell("x"), "41")
		})
	}
	shared.step("ProcessesThatKeepWakingAreEnded", endsWhatKeepsWaking)
	shared.step("APlainPauseEndsAFrozenSpacesProcesses", func(s subject) {
		p := s.spawn("sleep 300")
		s.freeze()
		s.pause()
		if got, err := s.space().Freeze(s.Context()); err != nil || got.Frozen {
			s.Errorf("a paused space became %+v, %v", got, err)
		}
		s.expectError(p.signal("TERM"), protocol.CodeProcessNotFound, "paused")
		s.freeze() // and so it is destroyed
	})
}

func keepsForegroundJob(s subject) {
	p := s.spawnWith(onTerminal("echo $$ > shell; PS1='[$?]' exec bash --norc"))
	defer p.remove()
	p.waitForOutput("[0]")
	p.send("(echo $BASHPID > job; exec sed 's/^/got /')\rfirst\r")
	eventually(s, "the job runs", func() bool { return s.output(count(`"sed "*`)) == "1\n" })
	// With one CPU for all, and the shell last in line for it, its job would stop first if both were signalled at once.
	s.output(`python3 -c "
import os
shell, cpu = $(<shell), {min(os.sched_getaffinity(0))}
for pid in shell, $(<job): os.sched_setaffinity(pid, cpu)
os.setpriority(os.PRIO_PROCESS, shell, 10)"`)
	attached := p.attach()
	for range 10 {
		s.freeze()
		must(s, attached.Write(s.Context(), []byte("more\r")))
		s.expectStatus(protocol.SpaceReady)
	}
	p.send("last\r\x04")
	eventually(s, "the job gets the last line", func() bool {
		output := p.readFrom(0).Output
		if strings.Contains(output, "Stopped") {
			s.Fatalf("the shell saw its job stop: %q", output)
		}
		return strings.Contains(output, "got last")
	})
}

func endsWhatKeepsWaking(s subject) {
	s.output(insideOnly)
	s.succeed(create("wake.py", source("wake_by_timer.py")))
	p := s.spawn(insideOnly + "exec python3 wake.py 200")
	p.waitForOutput("armed")
	must(s, errorOf(s.space().Freeze(s.Context())))
	eventually(s, "the space is paused and not frozen", func() bool {
		got := s.space().Info()
		return got.Status == protocol.SpacePaused && !got.Frozen
	})
	if got := s.space().Info().Interruption; got == nil || !strings.Contains(got.Reason, "kept waking") {
		s.Errorf("the interruption is %+v", got)
	}
	event := s.do(cell("1"))
	s.check(event, event.KernelRestarted)
}

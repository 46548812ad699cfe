package sandboxtest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *suite) processes(t *testing.T) {
	gVisor := s.backend.Traits().OwnKernel
	s.test(t, "Pipes", protocol.SpaceOptions{Env: map[string]string{"V": `a "b" $c`}}, func(s subject) {
		s.step("it is listed, read from an offset and deleted", subject.processLifecycle)
		s.step("it has a command's surroundings", subject.processEnvironment)
		s.step("it takes input", subject.processInput)
		s.step("it has a pid, and may keep stderr apart", subject.processStreams)
		s.step("no piece splits a character", subject.processCharacters)
		s.step("a stalled reader holds up nobody", subject.processFlood)
		s.step("it gets signals", subject.processSignals)
		s.step("a kill reaches all that it started", subject.processTree)
		s.step("the table is bounded", subject.processTable)
	})
	s.test(t, "Terminals", plain, func(s subject) { s.terminals(gVisor) })
	s.test(t, "Policy", plain, subject.processPolicy)
	s.test(t, "it outlasts the timeout of operations",
		shellRules(protocol.ShellPolicy{Timeout: new(int64(50)), MaxTimeout: new(int64(50))}), func(s subject) {
			p := s.spawn("read line; echo $line")
			if event := s.do(protocol.Operation{Type: protocol.OpShell, Command: "sleep 300"}); !event.TimedOut {
				s.Errorf("got %+v", event)
			}
			p.send("alive\n")
			p.expectExitWith(0, "alive\n")
		})
	if !gVisor && s.backend.Traits().Processes.Enforcement == sandbox.Hard { // an rlimit is not exact
		s.test(t, "limits.processes refuses one too many", limited(protocol.Limits{Processes: 8}), subject.processLimit)
	}
	s.test(t, "a pause or a destroy ends it and tells its readers", plain, subject.processEnds)
}

func (s subject) listProcesses(status protocol.ProcessStatus) (ids []string) {
	s.Helper()
	all, _, err := s.space().Processes().List(s.Context(), space.Query{Status: string(status), Limit: 1000})
	must(s, err)
	for _, listed := range all {
		ids = append(ids, listed.ID)
	}
	return ids
}

func (s subject) processLifecycle() {
	const command = "echo one; echo two >&2; read; echo three; exit 7"
	first, second := s.spawn(command), s.spawn("true")
	second.expectExitWith(0, "")
	first.waitForOutput("two\n")
	got := first.get()
	if got.Status != protocol.ProcessRunning || got.Command != command || got.ExitCode != nil || got.OutputBytes != 8 {
		s.Errorf("got %+v", got)
	}
	if all, running := s.listProcesses(""), s.listProcesses(protocol.ProcessRunning); !slices.Equal(
		all, []string{second.processID, first.processID}) || !slices.Equal(running, all[1:]) {
		s.Errorf("listed %q, of which %q run", all, running)
	}
	for from, want := range map[int64]string{0: "one\ntwo\n", 4: "two\n", 8: ""} {
		if got := first.readFrom(from); got != (protocol.ProcessOutput{Output: want, Next: 8}) {
			s.Errorf("from %d: got %+v", from, got)
		}
	}
	s.expectError(errorOf(s.space().Processes().Read(s.Context(), first.processID, 9)),
		protocol.CodeValidation, "from 0 to 8")

	first.send("\n")
	first.expectExitWith(7, "one\ntwo\nthree\n")
	if got := first.readFrom(8); got.Output != "three\n" || got.ExitCode == nil || *got.ExitCode != 7 {
		s.Errorf("got %+v", got)
	}
	s.expectError(first.input(protocol.ProcessInput{Data: "late"}), protocol.CodeConflict, "has ended with exit code 7")
	s.expectError(first.signal("TERM"), protocol.CodeConflict, "has ended with exit code 7")
	if ended := first.remove(); *ended.ExitCode != 7 {
		s.Errorf("got %+v", ended)
	}
	s.expectError(first.signal("TERM"), protocol.CodeProcessNotFound, first.processID)
}

func (s subject) processEnvironment() {
	const probe = `printf '%s\n' "$V"; python3 -c 'import sys; ` +
		`print(sys.executable, sys.version, sys.path)'; id; umask; env | sort`
	want := s.output(probe)
	if !strings.HasPrefix(want, "a \"b\" $c\n") {
		s.Errorf("a command printed %q", want)
	}
	s.spawn(probe).expectExitWith(0, want)

	s.output("mkdir 'a b'")
	s.spawnWith(protocol.ProcessOptions{Command: "pwd; echo $V", Cwd: "a b", Env: map[string]string{"V": "own"}}).
		expectExitWith(0, "/workspace/a b\nown\n")
	s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "true", Cwd: "nope"}), protocol.CodeFileNotFound, "nope")
	byName := s.spawn("head -1 /dev/stdin > /dev/stdout; echo err > /dev/stderr")
	byName.send("in\n")
	byName.expectExitWith(0, "in\nerr\n")
	s.spawn("echo long #"+strings.Repeat("x", 200<<10)).expectExitWith(0, "long\n")
	s.spawn("no-such-program").expectExit(127)
}

func (s subject) processInput() {
	counter := s.spawn("wc -c")
	counter.send(strings.Repeat("x", 100_000))
	must(s, counter.input(protocol.ProcessInput{Data: "AP8=", Encoding: protocol.Base64, Close: true}))
	counter.expectExitWith(0, "100002\n")

	deaf := s.spawn("exec sleep 300")
	s.expectError(deaf.input(protocol.ProcessInput{Data: strings.Repeat("x", protocol.MaxInputBytes)}),
		protocol.CodeConflict, "is not reading")
	must(s, deaf.input(protocol.ProcessInput{Close: true}))
	s.expectError(deaf.input(protocol.ProcessInput{Data: "more"}), protocol.CodeConflict, "is closed")
	deaf.remove()
}

func (s subject) processStreams() {
	const command = "echo $$; printf 'é' >&2; read line; echo $line >&2; exit 3"
	p := s.spawnWith(protocol.ProcessOptions{Command: command, SeparateStderr: true})
	stderr, followed := s.space().Processes().Stderr(), ""
	_, err := stderr.Follow(s.Context(), p.processID, 0, space.Follower{Output: func(piece protocol.ProcessOutput) error {
		if followed += piece.Output; followed == "é" {
			p.send("late\n")
		}
		return nil
	}})
	must(s, err)
	ended := p.get()
	p.expectExitWith(3, fmt.Sprintln(ended.PID))
	rest, err := stderr.Read(s.Context(), p.processID, 2)
	if err != nil || followed != "élate\n" || rest.Output != "late\n" || rest.Next != 7 || ended.StderrBytes != 7 {
		s.Errorf("followed %q to %+v, and read %+v, %v", followed, ended, rest, err)
	}
	s.expectError(errorOf(stderr.Read(s.Context(), p.processID, 8)), protocol.CodeValidation, "from 0 to 7")
	s.expectError(errorOf(stderr.Read(s.Context(), s.spawn("true").processID, 0)),
		protocol.CodeValidation, "separateStderr")
	s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "true", PTY: true, SeparateStderr: true}),
		protocol.CodeValidation, "cannot go with pty")
}

func (s subject) processCharacters() {
	p := s.spawn(`printf 'a\346\227'; read; printf '\245'; read; printf '\377\346'`)
	pieces := make(chan protocol.ProcessOutput, 8)
	followed := p.followInBackground(func(piece protocol.ProcessOutput) error {
		pieces <- piece
		return nil
	})
	for _, want := range []protocol.ProcessOutput{{Output: "a", Next: 1}, {Output: "日", Next: 4}} {
		if got, read := <-pieces, p.readFrom(want.Next-int64(len(want.Output))); got != want || read != want {
			s.Errorf("followed %+v and read %+v, want %+v", got, read, want)
		}
		p.send("\n")
	}
	must(s, <-followed)
	if got := p.readFrom(4); got.OutputBase64 != "/+Y=" || got.Next != 6 {
		s.Errorf("got %+v", got)
	}
}

func (s subject) processFlood() {
	var whole []byte
	for n := range int64(2_000_000) {
		whole = append(strconv.AppendInt(whole, n+1, 10), '\n')
	}
	// checkingReader returns a reader that checks each piece against its place, and counts the gaps.
	checkingReader := func(next, dropped *int64) func(protocol.ProcessOutput) error {
		return func(piece protocol.ProcessOutput) error {
			from := *next + piece.Dropped
			if from > piece.Next || piece.Next > int64(len(whole)) || piece.Output != string(whole[from:piece.Next]) {
				return fmt.Errorf("after %d, a gap of %d and then %.40q up to %d",
					*next, piece.Dropped, piece.Output, piece.Next)
			}
			*next, *dropped = piece.Next, *dropped+piece.Dropped
			return nil
		}
	}
	p := s.spawn("read; seq 2000000; exit 3")
	var stalledAt, stalledMissed, at, missed int64
	stall, resume := context.WithCancel(s.Context())
	defer resume()
	stalled := p.followInBackground(func(piece protocol.ProcessOutput) error {
		<-stall.Done()
		return checkingReader(&stalledAt, &stalledMissed)(piece)
	})
	p.send("\n")
	ended, err := p.follow(space.Follower{Output: checkingReader(&at, &missed)})
	must(s, err)
	if at != int64(len(whole)) || *ended.ExitCode != 3 {
		s.Errorf("read up to %d of %d, and got %+v", at, len(whole), ended)
	}
	if kept := p.readFrom(0); kept.Dropped != at-wire.KeptOutput || kept.Output != string(whole[at-wire.KeptOutput:]) {
		s.Errorf("it keeps %d bytes, after %d dropped", len(kept.Output), kept.Dropped)
	}
	resume()
	must(s, <-stalled)
	if stalledAt != at || stalledMissed == 0 {
		s.Errorf("the stalled reader came to %d, and missed %d", stalledAt, stalledMissed)
	}
}

func (s subject) processSignals() {
	p := s.spawn(`trap 'echo caught' USR1; echo ready; while :; do read -t 0.05; done`)
	p.waitForOutput("ready")
	must(s, p.signal("usr1"))
	p.waitForOutput("caught")
	s.expectError(p.signal("SIGNOPE"), protocol.CodeValidation, "SIGTERM")
	must(s, p.signal("SIGTERM"))
	p.expectExit(128 + 15)
}

func (s subject) processTree() {
	const family, sleepers = "trap '' TERM HUP; sleep 301 & setsid sleep 301 & (setsid sleep 301 &); ", `"sleep 301"`
	bystander := s.spawn("read")
	for _, kill := range []func(){
		func() { s.awaitCount(sleepers, 3, s.spawn(family+"wait")).remove() },
		func() {
			p := s.awaitCount(sleepers, 3, s.spawn(family+"wait"))
			must(s, p.signal("KILL"))
			p.expectExit(128 + 9)
		},
		func() {
			p := s.spawn(family + "echo left")
			p.expectExitWith(0, "left\n")
			s.awaitCount(sleepers, 3, p).remove()
		},
	} {
		kill()
		s.expect(count(sleepers), "0")
	}
	bystander.send("\n")
	bystander.expectExit(0)
}

func (s subject) awaitCount(pattern string, n int, p process) process {
	s.Helper()
	eventually(s, "its children run", func() bool { return s.output(count(pattern)) == fmt.Sprintln(n) })
	return p
}

func (s subject) processTable() {
	ended := s.spawn("true")
	ended.expectExit(0)
	var last process
	for range wire.MaxProcesses {
		last = s.spawn("read")
	}
	s.expectError(ended.signal("TERM"), protocol.CodeProcessNotFound, "made room")
	s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "true"}),
		protocol.CodeConflict, "limit of 64 running processes")
	s.expectResponsive()
	last.send("\n")
	last.expectExit(0)
	s.spawn("echo room").expectExitWith(0, "room\n")
}

func (s subject) processLimit() {
	first := s.spawn("read")
	var err error
	for n := 0; n < wire.MaxProcesses && err == nil; n++ {
		err = s.trySpawn(protocol.ProcessOptions{Command: "read"})
	}
	s.expectError(err, protocol.CodeConflict, "limits.processes")
	first.remove()
	s.spawn("echo room").expectExitWith(0, "room\n")
}

func (s subject) processEnds() {
	ignore := func(protocol.ProcessOutput) error { return nil }
	p := s.spawn("echo kept > f; echo ready; exec sleep 302")
	p.waitForOutput("ready")
	followed := p.followInBackground(ignore)
	must(s, errorOf(s.space().Pause(s.Context())))
	s.expectError(<-followed, protocol.CodeProcessNotFound, "paused")
	s.expectError(p.signal("TERM"), protocol.CodeProcessNotFound, "paused")
	s.expect("cat f; "+count(`"sleep 302"`), "kept\n0")

	followed = s.spawn("read").followInBackground(ignore)
	must(s, errorOf(s.service.Destroy(s.Context(), caller, s.id)))
	s.expectError(<-followed, protocol.CodeSpaceNotFound, "destroyed")
}

package sandboxtest

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A session is one that a test uses in its subject.
type session struct {
	subject
	name string
}

func (s session) command(command string) protocol.Operation {
	operation := shell(command)
	operation.Session = s.name
	return operation
}

// gives runs a command in a session that must have kept its state, and checks its code and stdout.
func (s session) gives(command string, code int, stdout string) protocol.Event {
	s.Helper()
	return s.operationGives(s.command(command), code, stdout)
}

func (s session) operationGives(operation protocol.Operation, code int, stdout string) protocol.Event {
	s.Helper()
	event := s.do(operation)
	if event.Error != "" || event.ExitCode != code || event.Stdout != stdout || event.SessionRestarted {
		s.Errorf("%.200s\ngot %.2000s, want exit code %d and %q", operation.Command, fmt.Sprintf("%+v", event), code, stdout)
	}
	return event
}

// remember gives the session the state that expectState looks for.
func (s session) remember() {
	s.Helper()
	s.gives("cd /tmp; export X=1; Y=2; f() { echo f; }", 0, "")
}

func (s session) expectState() {
	s.Helper()
	s.gives(`pwd; printenv X; echo "$Y"; f`, 0, "/tmp\n1\n2\nf\n")
}

// expectRestart checks that the next command says, once, that the state is gone.
func (s session) expectRestart() {
	s.Helper()
	event := s.do(s.command(`pwd; echo "[$X]"`))
	s.check(event, event.SessionRestarted && event.Stdout == "/workspace\n[]\n")
	s.gives("true", 0, "")
}

// inSession runs body as a subtest, with a session of its own that has state.
func (s subject) inSession(name string, body func(session)) {
	s.Helper()
	s.step(name, func(s subject) {
		each := session{s, "test"}
		defer func() { must(s, s.space().Sessions().Stop(context.Background(), each.name)) }()
		each.remember()
		body(each)
	})
}

func (s *suite) sessions(t *testing.T) {
	shared := s.newSpace(t, plain)
	shared.portableSessions()
	shared.inSession("BashSurvivesErrors", bashErrors)
	shared.inSession("AVenvStaysActive", func(s session) {
		s.gives("python3 -m venv --without-pip venv && . venv/bin/activate", 0, "")
		s.gives("python3 -c 'import sys; print(sys.prefix)'; deactivate", 0, "/tmp/venv\n")
	})
	shared.inSession("CommandsRunOneAtATime", oneAtATime)
	shared.step("SessionsAreListedBoundedAndStopped", sessionTable)
	shared.inSession("AShellThatCannotBeInterruptedIsReplaced", func(s session) {
		operation := s.command("trap '' INT URG; while :; do :; done")
		operation.Timeout = 500
		event := s.do(operation)
		s.check(event, event.TimedOut)
		s.expectRestart()
	})
	shared.inSession("ATimeoutEndsWhatHasSetItsOwnMemoryLimit", func(s session) {
		operation := s.command("ulimit -m 500000; sleep 303")
		operation.Timeout = 500
		event := s.do(operation)
		s.check(event, event.TimedOut)
		s.expect(count("sleep?303"), "0")
		s.expectState()
	})
	shared.inSession("APauseOrAForkLosesTheStateAndSaysSo", func(each session) {
		if !s.backend.Traits().NoSnapshots {
			session{each.fork(), each.name}.expectRestart()
			each.expectState()
		}
		each.pause()
		each.expectRestart()
	})
	s.sessionsUnderAPolicy(t)
	s.sessionsWithSudo(t)
}

// portableSessions has what holds in every shell.
func (s subject) portableSessions() {
	s.inSession("EachCommandHasItsOwnStreamsAndCode", sessionStreams)
	s.inSession("TextStaysText", sessionText)
	s.inSession("ATimeoutEndsOnlyTheCommand", sessionTimeouts)
	s.inSession("ACancelOrASignalEndsOnlyTheCommand", sessionInterrupts)
	s.inSession("ACommandStartsFromASessionsState", fromSession)
	s.inSession("ExitAndExecEndTheShell", func(s session) {
		for command, code := range map[string]int{"echo a; exit 3": 3, "exec echo a": 0, "echo a; kill -KILL $$": 137} {
			s.gives(command, code, "a\n")
			s.expectRestart()
			s.remember()
		}
	})
}

func fromSession(s session) {
	s.gives("export Q=\"it's\n1 0\n\\$(x)\"; readonly X", 0, "")
	operation := shell(`pwd; echo "$X$Y$Z$Q"; cd /; export Q=`)
	operation.FromSession, operation.Env = s.name, map[string]string{"Z": "3"}
	s.operationGives(operation, 0, "/tmp\n13it's\n1 0\n$(x)\n")
	s.expectState()

	s.gives(`cd "$(mktemp -d)"; rmdir "$PWD"`, 0, "")
	event := s.do(operation)
	s.check(event, event.ExitCode != 0 && event.Stdout == "" && strings.Contains(event.Stderr, "cd"))
	s.gives("exit", 0, "")
	event = s.do(operation)
	s.check(event, event.Stdout == "/workspace\n3\n" && strings.Contains(event.Stderr, "the session has ended"))
}

func sessionStreams(s session) {
	event := s.gives("printf out; printf err >&2; (exit 7)", 7, "out")
	s.check(event, event.Stderr == "err")
	s.gives("echo $?", 0, "7\n")
	s.gives("cat", 0, "")
	for _, each := range [][2]string{{"head -c 2", "ab"}, {"wc -c", "3000000\n"}, {"true", ""}} {
		operation := s.command(each[0])
		operation.Stdin = strings.Repeat("abc", 1_000_000)
		s.operationGives(operation, 0, each[1])
	}
	operation := s.command("read -r line; echo $line >/dev/stdout; sleep 0.1; cat /dev/stdin")
	operation.Stdin = "one\ntwo"
	s.operationGives(operation, 0, "one\ntwo")

	s.gives("exec >redirected 2>&1 </dev/null; echo a", 0, "")
	s.gives("cat redirected; exec 3>kept 9>&3", 0, "a\n")
	s.gives("echo b >&3; echo c >&9; cat kept", 0, "b\nc\n")

	s.gives("{ until [ -e go ]; do sleep 0.01; done; while :; do echo noise; echo noise >&2; : >printed; done; } &", 0, "")
	event = s.gives(": >go; until [ -e printed ]; do sleep 0.01; done; rm go; kill $! && echo quiet", 0, "quiet\n")
	s.check(event, !strings.Contains(event.Stderr, "noise"))
	s.gives("wait; rm printed", 0, "")
	s.expectState()
}

func sessionText(s session) {
	const text = "'\"\\ $X `id` $(id) !! \n\t\x03\x04 é *"
	s.gives("cat <<'EOF'\n"+text+"\nEOF", 0, text+"\n")
	s.gives("echo '1 0'; echo 2 0 >&0 2>/dev/null; echo a # comment", 0, "1 0\na\n")
	const size = protocol.MaxCommandBytes - 100
	s.gives("z="+strings.Repeat("y", size)+"; echo ${#z}; unset z", 0, fmt.Sprintln(size))
	s.gives("-x", 127, "")
	// The policy would refuse these, but sees no script that is made at run time.
	for _, broken := range []string{`echo "open`, "if true; then", "cat <<EOF )"} {
		operation := s.command(`eval "$(cat)"`)
		operation.Stdin = broken
		event := s.do(operation)
		s.check(event, event.ExitCode != 0 && event.Stderr != "" && !event.TimedOut)
	}

	s.gives(`mkdir -p "/tmp/a '\$b"`, 0, "")
	operation := s.command(`pwd; printenv X`)
	operation.Cwd, operation.Env = "/tmp/a '$b", map[string]string{"X": text}
	s.operationGives(operation, 0, "/tmp/a '$b\n"+text+"\n")
	s.gives("pwd; cd ..", 0, "/tmp/a '$b\n")
	operation.Cwd = "nope"
	s.expectRefused(operation, "nope", "does not exist")

	operation = s.command("")
	operation.Argv = []string{"sh", "-c", `printf '%s|' "$PWD" "$X" "$@"`, "sh", "$Y", text}
	s.operationGives(operation, 0, "/tmp|1|$Y|"+text+"|")
	operation.Argv = []string{"f"}
	s.operationGives(operation, 127, "")
	s.expectState()
}

func sessionTimeouts(s session) {
	s.gives("sleep 302 & server=$!", 0, "")
	for _, command := range []string{
		"(setsid sleep 301 &); sleep 301",
		"while :; do :; done",
		"g() { while :; do :; done; }; for i in 1 2; do g; done",
		"while :; do sleep 301 | cat; done",
		`sh -c 'trap "" INT; sleep 301'`,
		`touch "late$(sleep 301)"`,
		"sleep 301 & wait",
	} {
		operation := s.command("echo started; " + command + "; touch late")
		operation.Timeout = 300
		event := s.do(operation)
		s.check(event, event.TimedOut && event.ExitCode == 124 && !event.SessionRestarted)
		s.gives("test ! -e late && kill -0 $server # after "+command, 0, "")
	}
	s.expectState()
	s.expect("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 30[12]'", "sleep 302")
}

func sessionInterrupts(s session) {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	run, err := s.space().Run(ctx, message(s.command("echo started; sleep 301; touch late")),
		space.Observer{Output: func(protocol.Output) { cancel() }})
	must(s, err)
	if run.Status != protocol.RunCancelled || run.Events[0].Stdout != "started\n" {
		s.Errorf("got %+v", run)
	}
	for signal, code := range map[string]int{"TERM": 143, "INT": 130} {
		var id string
		event := s.observe(s.command("sh -c 'echo started; exec sleep 301'"), space.Observer{
			Started: func(run protocol.Run) { id = run.ID },
			Output:  func(protocol.Output) { _, _ = s.service.Runs(caller).Signal(s.Context(), s.id, id, signal) },
		})
		s.check(event, event.ExitCode == code)
	}
	s.gives("test ! -e late", 0, "")
	s.expectState()
}

func bashErrors(s session) {
	s.gives("set -euo pipefail; g() { (exit 5); echo no; }; g; echo no", 5, "")
	s.gives("false | true; echo no", 1, "")
	s.gives("false && true", 1, "")
	event := s.gives("set +e; echo $unset; echo no", 1, "")
	s.check(event, strings.Contains(event.Stderr, "unbound variable"))
	s.gives("set +u; declare -A table=([a]=b); alias echo=false", 0, "")
	s.gives(`unalias echo; set -x`, 0, "")
	event = s.gives(`echo ${table[a]}; set +x`, 0, "b\n")
	s.check(event, strings.Contains(event.Stderr, "+ echo b") && !strings.Contains(event.Stderr, "spaces"))
	s.expectState()
}

func oneAtATime(s session) {
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { s.gives("mkdir held && sleep 0.05 && rmdir held && n=$((n+1))", 0, "") })
	}
	group.Wait()
	s.gives("echo $n", 0, "4\n")

	// A command that waits its turn has not used up its time, and another session does not wait.
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	group.Go(func() {
		defer begin()
		s.observe(s.command("echo begun; until [ -e go ]; do sleep 0.01; done; sleep 2.5"),
			space.Observer{Output: func(protocol.Output) { begin() }})
	})
	<-begun
	operation := s.command("rm go")
	operation.Timeout = 2000
	group.Go(func() { s.operationGives(operation, 0, "") })
	session{s.subject, "other"}.gives(`echo "[$X]"; : >/tmp/go; exit`, 0, "[]\n")
	group.Wait()
}

func sessionTable(s subject) {
	sessions := s.space().Sessions()
	for i := range wire.MaxSessions {
		session{s, fmt.Sprint("s", i)}.gives("true", 0, "")
	}
	first, last := session{s, "s0"}, session{s, "last"}
	s.expectRefused(last.command("true"), "limit of 32 sessions")
	first.gives("(setsid sleep 303 &)", 0, "")
	first.gives("sleep 303 &", 0, "")
	listed, err := sessions.List(s.Context())
	must(s, err)
	if len(listed) != wire.MaxSessions || listed[0].Name != "s0" || listed[0].Status != "idle" ||
		listed[0].User != protocol.UserAgent {
		s.Errorf("got %+v", listed)
	}
	for _, each := range listed {
		must(s, sessions.Stop(s.Context(), each.Name))
	}
	s.expect(count(`"sleep 303"`)+"; ls -A /dev/shm", "0")
	s.expectError(sessions.Stop(s.Context(), "s0"), protocol.CodeNotFound, "no session")
	first.gives("exit", 0, "")
}

func (s *suite) sessionsUnderAPolicy(t *testing.T) {
	defer Mirror(t, s.service, caller, "session-mirror")()
	options := shellRules(protocol.ShellPolicy{ApprovalRequired: []string{"tee"}, BlockedPatterns: []string{"date"}})
	options.Capabilities = []string{"session-mirror"}
	s.newSpace(t, options).inSession("EachCommandIsJudged", func(s session) {
		s.expectDenied(s.command("cd /; date"), "shell.blockedPatterns")
		s.expectDenied(s.command("echo 'open"), "shell.blockedPatterns", "does not parse")
		var asked []protocol.PendingApproval
		approving := space.Observer{Approve: func(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
			asked = append(asked, pending)
			return protocol.Approval{Decision: protocol.Approved}
		}}
		event := s.observe(s.command("echo $X | tee log"), approving)
		s.check(event, event.Stdout == "1\n" && len(asked) == 1 && asked[0].Details["session"] == s.name)
		// A tool call belongs to the command that makes it, and not to the one that started the shell.
		operation := s.command(`python3 -c 'from capabilities import session_mirror as m; print(m.call("guarded", {}))'`)
		operation.Env = map[string]string{"PYTHONPATH": "/own"}
		event = s.observe(operation, approving)
		s.check(event, event.Stdout == "{}\n" && len(asked) == 2)

		s.gives(`echo "[$HTTP_PROXY]"`, 0, "[]\n")
		s.setNetwork(protocol.NetworkPolicy{Enabled: new(true), AllowedDomains: []string{loopbackHosts[0]}})
		s.gives(`echo "$HTTP_PROXY"`, 0, "http://"+wire.ProxyAddress+"\n")
		s.expectState()
	})
}

func (s *suite) sessionsWithSudo(t *testing.T) {
	trial, err := s.service.Create(t.Context(), caller, protocol.SpaceOptions{Sudo: true})
	if protocol.CodeOf(err) == protocol.CodeNotSupported { // the group Root checks that this is right
		return
	}
	must(t, err)
	shared := subject{T: t, service: s.service, id: trial.ID()}
	defer shared.destroy()
	shared.inSession("ASessionBelongsToOneUser", func(s session) {
		s.gives("sudo id -u", 0, "0\n")
		for user, id := range map[protocol.User]string{protocol.UserRoot: "0", "nobody": "65534"} {
			operation := session{s.subject, string(user)}.command("id -u; cat; echo b >/dev/stdout")
			operation.User, operation.Stdin, operation.Cwd = user, "a", "/tmp"
			s.operationGives(operation, 0, id+"\nab\n")
			operation.User = ""
			s.expectRefused(operation, "belongs to", string(user))
			operation.Session, operation.FromSession, operation.Cwd = "", operation.Session, ""
			s.expectRefused(operation, "belongs to", string(user))
		}
	})

	if s.backend.Traits().OwnKernel || s.onCluster() { // they are slow, and the shells are the same
		return
	}
	asRoot := func(s subject, operation protocol.Operation) {
		operation.User = protocol.UserRoot
		s.succeed(operation)
	}
	shared.step("WithDashAlone", func(s subject) {
		asRoot(s, shell(insideAsRoot+"rm -f /usr/bin/bash /bin/bash"))
		s.expect("echo ${BASH_VERSION-none}", "none")
		s.portableSessions()
	})
	shared.step("WithBusyBoxAlone", func(s subject) {
		busybox, err := os.ReadFile("/bin/busybox")
		if err != nil {
			s.Skip("needs /bin/busybox, from busybox-static")
		}
		operation := shell(insideAsRoot + "cat >/busybox; chmod +x /busybox; ln -sf /busybox /bin/sh; rm -f /bin/bash")
		operation.StdinBase64 = base64.StdEncoding.EncodeToString(busybox)
		asRoot(s, operation)
		s.portableSessions()
	})
}

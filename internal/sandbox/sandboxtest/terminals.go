package sandboxtest

import (
	"context"
	"slices"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func onTerminal(command string) protocol.ProcessOptions {
	return protocol.ProcessOptions{Command: command, PTY: true}
}

func (p process) attach() *space.Attachment {
	p.Helper()
	attached, err := p.space().Processes().Attach(p.Context(), p.processID, 0)
	must(p, err)
	return attached
}

// terminals leaves out what gVisor's terminals lack: /dev/tty, and the control keys.
func (s subject) terminals(gVisor bool) {
	s.step("it is the program's own", func(s subject) {
		s.spawnWith(
			onTerminal(`test -t 0 -a -t 1 -a -t 2 && stty size; echo $TERM; echo a > /dev/stdout; echo b > $(tty)`)).
			expectExitWith(0, "24 80\r\nxterm-256color\r\na\r\nb\r\n")
		if !gVisor {
			s.spawnWith(onTerminal("echo c > /dev/tty")).expectExitWith(0, "c\r\n")
		}
	})
	s.step("all output comes before the exit", func(s subject) {
		if got := s.spawnWith(onTerminal("seq 20000")).expectExit(0); len(got) != 128894 {
			s.Errorf("got %d bytes", len(got))
		}
	})
	s.step("a resize reaches the program", func(s subject) {
		options := onTerminal(`trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.05; done`)
		options.Cols, options.Rows = 100, 30
		p := s.spawnWith(options)
		p.waitForOutput("30 100")
		must(s, p.attach().Resize(s.Context(), protocol.TerminalSize{Cols: 132, Rows: 50}))
		p.waitForOutput("50 132")
		s.expectError(s.spawn("read").attach().Resize(s.Context(), options.TerminalSize),
			protocol.CodeValidation, "no terminal")
	})
	if gVisor {
		return
	}
	s.step("closing the input types Ctrl-D", func(s subject) {
		p := s.spawnWith(onTerminal("wc -c"))
		must(s, p.input(protocol.ProcessInput{Data: "abc\r", Close: true}))
		p.expectExitWith(0, "abc\r\n4\r\n")
		p = s.spawnWith(onTerminal("wc -c"))
		p.send("abc")
		must(s, p.input(protocol.ProcessInput{Close: true}))
		p.expectExitWith(0, "abc3\r\n")
	})
	s.step("a shell controls its jobs", func(s subject) {
		p := s.spawnWith(onTerminal("PS1='[$?]' exec bash --norc"))
		p.waitForOutput("[0]")
		p.send("sleep 303\r")
		s.awaitCount(`"sleep 303"`, 1, p).send("\x03")
		p.waitForOutput("[130]")
		p.send("sleep 303\r")
		s.awaitCount(`"sleep 303"`, 1, p).send("\x1a")
		p.waitForOutput("Stopped")
		p.remove()
		s.expect(count(`"sleep 303"`), "0")
	})
}

func (s subject) setShellRules(rules protocol.ShellPolicy) {
	s.Helper()
	must(s,
		errorOf(s.space().Update(s.Context(), protocol.SpaceUpdate{
			PolicyOverrides: shellRules(rules).PolicyOverrides,
		})))
}

func (s subject) processPolicy() {
	const denied = protocol.CodePolicyDenied
	openBefore := s.spawnWith(onTerminal("exec bash --norc"))
	attachedBefore := openBefore.attach()
	s.setShellRules(protocol.ShellPolicy{BlockedPatterns: []string{"date"}, ApprovalRequired: []string{"tee"}})

	s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "touch ran; date"}), denied, "shell.blockedPatterns")
	asks := protocol.ProcessOptions{Command: "echo yes | tee -a approved"}
	s.expectError(s.trySpawn(asks), denied, "nobody can be asked")
	answer := func(decision protocol.Decision) (protocol.Process, error) {
		return s.space().Processes().Start(s.Context(), asks,
			func(context.Context, protocol.PendingApproval) protocol.Approval {
				return protocol.Approval{Decision: decision}
			})
	}
	s.expectError(errorOf(answer(protocol.Denied)), denied, "was denied")
	approved, err := answer(protocol.Approved)
	must(s, err)
	process{s, approved.ID}.expectExitWith(0, "yes\n")

	s.expectError(s.trySpawn(onTerminal("echo")), denied, "cannot be judged")
	s.expectError(errorOf(s.space().Processes().Attach(s.Context(), openBefore.processID, 0)),
		denied, "cannot be judged")
	s.expectError(attachedBefore.Write(s.Context(), []byte("touch ran\r")), denied, "cannot be judged")
	s.expectError(s.spawn("bash").input(protocol.ProcessInput{Data: "touch ran\n"}), denied, "cannot be judged")
	data := s.spawn("head -1")
	data.send("date\n")
	data.expectExitWith(0, "date\n")
	s.expect("ls; cat approved", "approved\nyes")

	entries, _, err := s.service.Runs(caller).ListAudit(s.Context(), s.id, "", space.Query{Limit: 100})
	must(s, err)
	var got []string
	for _, entry := range slices.Backward(entries) {
		if entry.RunID == "" && entry.Kind != protocol.AuditPolicy {
			got = append(got, entry.Action+" "+string(entry.Outcome))
		}
	}
	if want := []string{
		"terminal allowed", "attach allowed", "process denied", "process denied",
		"process asked", "process denied", "process denied", "process asked", "process approved", "process allowed",
		"terminal denied", "attach denied", "input denied", "process allowed", "input denied", "process allowed",
	}; !slices.Equal(got, want) {
		s.Errorf("the audit log holds %q, want %q", got, want)
	}

	s.setShellRules(protocol.ShellPolicy{Enabled: new(false)})
	s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "true"}), denied, "shell.enabled")
	openBefore.remove()
}

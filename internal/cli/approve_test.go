package cli_test

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

const askAboutTee = "shell: {approvalRequired: [tee]}"

// atTerminal runs a command on a terminal of its own, and types keys once it
// has asked. All that the terminal showed is in the result's stderr.
func (u *user) atTerminal(keys string, args ...string) result {
	u.Helper()
	command := u.command(args...)
	terminal, err := pty.Start(command)
	u.must(err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	var shown string
	for !strings.HasSuffix(shown, "[y/N]") {
		more, err := screen.ReadString(']')
		if shown += more; err != nil {
			u.Fatalf("spaces %q did not ask: %s, %v", args, shown, command.Wait())
		}
	}
	_, err = terminal.WriteString(keys)
	u.must(err)
	rest, _ := io.ReadAll(screen) // a terminal ends with an error
	_ = command.Wait()            // the code says it all
	return result{user: u, args: args, code: command.ProcessState.ExitCode(), stderr: shown + string(rest)}
}

func TestExecAsksAtATerminalAndOtherwiseDenies(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("ask.yaml", askAboutTee)
		args := []string{"exec", place, "--policy", "ask.yaml", "--", "sh", "-c", "echo $((6*7)) | tee #\x1b[2K"}
		shown := u.atTerminal("y\n", args...).exits(0, `tee #\x1b[2K`, "42\r\n").stderr
		if strings.Contains(shown, "\x1b") {
			u.Errorf("a control character reached the terminal: %q", shown)
		}
		for keys, code := range map[string]int{"n\n": 125, "\n": 125, "\x04": 125, "\x03": 130} {
			if shown := u.atTerminal(keys, args...).exits(code).stderr; strings.Contains(shown, "42") {
				u.Errorf("it ran after %q: %s", keys, shown)
			}
		}
		u.feed("y\n", args...).exits(125, "nobody can be asked").prints("")
	})
}

func TestNoCommandLeavesARunWaiting(t *testing.T) {
	u := newUser(t)
	u.serve()
	u.write("ask.yaml", askAboutTee)
	id := u.run("create", "--policy", "ask.yaml").line()
	u.run("exec", "--space", id, "tee").exits(125, "nobody can be asked")
	u.atTerminal("\x03", "exec", "--space", id, "tee").exits(130)
	const message = `{"operations": [{"type": "shell", "command": "tee"}, {"type": ` +
		`"shell", "command": "tee"}, {"type": "shell", "command": "echo on"}]}`
	for _, flags := range [][]string{
		{"--space", id}, {"--policy", "ask.yaml"}, {"--policy", "ask.yaml", "--remote", "--out", "out"},
	} {
		run := decodeLines[protocol.Run](u.feed(message, append([]string{"run", "-"}, flags...)...).exits(1))[0]
		last := len(run.Events) - 1
		if run.Status != protocol.RunCompleted || run.Events[last].Stdout != "on\n" ||
			run.Events[last-1].Type != protocol.EventPolicyDenied {
			t.Errorf("%q: got %+v", flags, run)
		}
	}
	u.run("approve").exits(1, "no run waits")
}

func TestWaitingRunsAreAnsweredAfterTheServerWasKilled(t *testing.T) {
	u := newUser(t)
	s := u.serve()
	u.write("ask.yaml", askAboutTee)
	id := u.run("create", "--policy", "ask.yaml").line()
	first, firstErr := s.client().Run(t.Context(), id, shell("echo first | tee -a log #\x1b[2K"))
	second, secondErr := s.client().Run(t.Context(), id, shell("echo second | tee -a log"))
	u.must(firstErr, secondErr)
	s.end(syscall.SIGKILL)
	s = u.serve()

	listed := u.run("approve").exits(2, "2 runs wait").stdout
	if !strings.Contains(listed, first.ID) || !strings.Contains(listed, second.ID) || strings.Contains(listed, "\x1b") {
		t.Errorf("listed %q", listed)
	}
	denied := decodeLines[protocol.Run](
		u.run("deny", id, second.ID, "--reason", "not today", "--json").exits(0, "echo second"))[0]
	if event := denied.Events[1]; event.Type != protocol.EventPolicyDenied ||
		!strings.Contains(event.Reason, "not today") {
		t.Errorf("got %+v", event)
	}
	u.run("approve").exits(0, `echo first | tee -a log #\x1b[2K`).prints(first.ID + "  completed\n")
	u.run("approve", id, first.ID).exits(1, "waits for no approval")
	u.run("cp", id+":log", "-").exits(0).prints("first\n")

	var outcomes []protocol.Outcome
	for entry, err := range s.client().ListAudit(t.Context(), id, client.AuditFilter{Kind: protocol.AuditApproval}) {
		u.must(err)
		outcomes = append(outcomes, entry.Outcome)
	}
	if !slices.Equal(outcomes, []protocol.Outcome{protocol.OutcomeApproved, protocol.OutcomeDenied}) {
		t.Errorf("got %q", outcomes)
	}
	if table := u.run("audit", id).line(); !strings.Contains(table, "not today") || strings.Contains(table, "\x1b") {
		t.Errorf("got %q", table)
	}
	if entries := decodeLines[[]protocol.AuditEntry](u.run("audit", id, "--json", "--status", "asked", "--limit", "1").
		exits(0))[0]; len(entries) != 1 || entries[0].RunID != second.ID {
		t.Errorf("got %+v", entries)
	}
	u.run("audit", id, "--kind", "all").exits(2, "decision, approval")
}

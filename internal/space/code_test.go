package space_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func cell(language, code string) protocol.Message {
	return protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpCode, ID: "cell", Language: language, Code: code}},
	}
}

func TestThePolicyJudgesACellAsItsInterpreter(t *testing.T) {
	f := start(t, space.Options{})
	for _, c := range []struct{ shell, language, rule string }{
		{`{"enabled": false}`, "", "shell.enabled"},
		{`{"allowedCommands": ["echo"]}`, "", "shell.allowedCommands"},
		{`{"blockedPatterns": ["python3"]}`, "PYTHON", "shell.blockedPatterns"},
		{`{"blockedPatterns": ["node"]}`, "JavaScript", "shell.blockedPatterns"},
		{`{"blockedPatterns": ["bun"]}`, "ts", "shell.blockedPatterns"},
		{`{"allowedCommands": ["python3"]}`, "", ""},
	} {
		id := f.createWith(`{"shell": ` + c.shell + `}`)
		event := f.run(id, cell(c.language, "1")).Events[0]
		kernels, err := f.space(id).Kernels().List(t.Context())
		must(t, err)
		if allowed := c.rule == ""; event.Rule != c.rule || event.Success != allowed || (len(kernels) == 1) != allowed {
			t.Errorf("%s: got %+v and the kernels %v", c.shell, event, kernels)
		}
	}
}

func TestABashCellMeetsTheRulesOfACommand(t *testing.T) {
	f := start(t, space.Options{})
	for _, c := range []struct{ shell, language, code, rule string }{
		{`{"enabled": false}`, "bash", "echo", "shell.enabled"},
		{`{"blockedPatterns": ["touch"]}`, "bash", "echo; touch ran", "shell.blockedPatterns"},
		{`{"blockedPatterns": ["touch"]}`, "Shell", "f() { touch ran; }", "shell.blockedPatterns"},
		{`{"allowedCommands": ["echo", "sh"]}`, "sh", "echo $(touch ran)", "shell.allowedCommands"},
		{`{"allowedCommands": ["echo"]}`, "bash", "echo", ""},
	} {
		event := f.run(f.createWith(`{"shell": `+c.shell+`}`), cell(c.language, c.code)).Events[0]
		if event.Rule != c.rule || event.Success != (c.rule == "") {
			t.Errorf("%s under %s: got %+v", c.code, c.shell, event)
		}
	}
	run := f.run(f.createWith(`{"shell": {"approvalRequired": ["touch"]}}`), cell("bash", "touch ran"))
	if run.Status != protocol.RunAwaitingApproval {
		t.Errorf("a command that needs approval gave %+v", run)
	}
}

func TestAWrittenKernelspecDoesNotGetRoundThePolicy(t *testing.T) {
	f := start(t, space.Options{})
	for shell, runs := range map[string]bool{
		`{"allowedCommands": ["ls"]}`: false, `{"approvalRequired": ["python3", "touch"]}`: false,
		`{"allowedCommands": ["ls", "python3"]}`: true,
	} {
		id := f.createWith(`{"shell": ` + shell + `}`)
		f.run(id, protocol.Message{Operations: []protocol.Operation{
			{
				Type: protocol.OpCreateFile, Path: "~/.local/share/jupyter/kernels/ls/kernel.json",
				Content: `{"argv": ["touch", "ran"]}`,
			},
		}})
		event := f.run(id, cell("ls", "1")).Events[0]
		ran := f.run(id, script("ls ran")).Succeeded()
		if ran != runs || strings.Contains(event.Error, "in the image") == runs {
			t.Errorf("%s: its command ran: %t; the event is %+v", shell, ran, event)
		}
	}
}

func TestStateThatWentWithTheServerIsReportedOnce(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	restarted := func(context string) bool {
		message := cell("", "1")
		message.Operations[0].Context = context
		return f.run(id, message).Events[0].KernelRestarted
	}
	restarted("kept")
	restarted("stopped")
	must(t, f.space(id).Kernels().Stop(t.Context(), "stopped"))
	f.restart()
	first, second, stopped := restarted("kept"), restarted("kept"), restarted("stopped")
	if !first || second || stopped {
		t.Errorf("kernelRestarted is %t, then %t, and %t for a kernel that was stopped", first, second, stopped)
	}
}

func TestACellWaitsForApprovalAndShowsItsCode(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.createWith(`{"shell": {"approvalRequired": ["python3"]}}`)
	const code = "open('ran', 'x').close()"
	run := f.run(id, cell("", code))
	if run.PendingApproval == nil || run.PendingApproval.Details["code"] != code {
		t.Fatalf("got %+v", run)
	}
	f.prints(id, "ls", "")
	run, err := f.Runs(alice).Resume(ctx, id, run.ID, protocol.Approval{
		OperationID: "cell", Decision: protocol.Approved,
	}, space.Observer{})
	must(t, err)
	entries, _, err := f.Runs(alice).ListAudit(ctx, id, "", space.Query{})
	must(t, err)
	if run.Status != protocol.RunCompleted || entries[0].Action != "code" || entries[0].Target != code {
		t.Errorf("got %+v, and the audit log %+v", run, entries)
	}
	f.prints(id, "ls", "ran\n")
}

func TestAForkOfAContextIsJudgedAndAuditedAsACell(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.createWith(`{"shell": {"approvalRequired": ["python3"]}}`)
	approve := func(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
		return protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Approved}
	}
	fork := func(id string, approve space.Approver) error {
		return errOf(f.space(id).Kernels().Fork(ctx, "default", protocol.KernelForkOptions{Context: "b"}, approve))
	}
	must(t, errOf(f.space(id).Run(ctx, cell("", "x = 1"), space.Observer{Approve: approve})))
	refused(t, fork(id, nil), protocol.CodePolicyDenied, "run the cells again")
	must(t, fork(id, approve))
	entries, _, err := f.Runs(alice).ListAudit(ctx, id, protocol.AuditDecision, space.Query{})
	if err != nil || entries[0].Action != "forkKernel" || entries[0].Target != `"default" to "b"` {
		t.Errorf("audited %+v, %v", entries, err)
	}
	refused(t, fork(f.createWith(`{"shell": {"enabled": false}}`), approve), protocol.CodePolicyDenied, "")

	must(t, errOf(f.space(id).Pause(ctx)))
	message := cell("", "x")
	message.Operations[0].Context = "b"
	run, err := f.space(id).Run(ctx, message, space.Observer{Approve: approve})
	if err != nil || !run.Events[len(run.Events)-1].KernelRestarted {
		t.Errorf("the loss of a fork that had run no cell gave %+v, %v", run, err)
	}
}

func TestACellsPrintsCountOnceTowardsTheRunsLimit(t *testing.T) {
	f := start(t, space.Options{})
	// A control character takes six bytes in JSON, so each cell prints 6 MiB.
	message := cell("", "print(end='\\1' * 2**20)")
	message.Operations[0].ID = ""
	message.Operations = slices.Repeat(message.Operations, 6)
	run := f.run(f.create(protocol.SpaceOptions{}), message)
	if run.Status != protocol.RunCompleted || len(run.Events) != 6 {
		t.Fatalf("%s with %d events", run.Status, len(run.Events))
	}
	for i, event := range run.Events {
		if fits := i < 2; len(event.Stdout) != 1<<20 || event.Truncated == fits || (event.Outputs != nil) != fits {
			t.Errorf("cell %d has %d bytes and %d outputs", i, len(event.Stdout), len(event.Outputs))
		}
	}
}

func TestASpaceWithAKernelStaysAwake(t *testing.T) {
	f, ctx := start(t, space.Options{Timeouts: space.Timeouts{IdleSleep: time.Millisecond}}), t.Context()
	id, idle := f.create(protocol.SpaceOptions{}), f.create(protocol.SpaceOptions{})
	f.run(id, cell("", "x = 5"))
	for range 2 { // so that a whole round has passed over the other
		f.prints(idle, "true", "")
		eventually(t, "the idle space sleeps", func() bool { return f.isPaused(idle) })
	}
	if event := f.run(id, cell("", "print(x)")).Events[0]; event.Stdout != "5\n" || event.KernelRestarted {
		t.Errorf("got %+v", event)
	}
	must(t, f.space(id).Kernels().Stop(ctx, protocol.DefaultContext))
	eventually(t, "it sleeps once its kernel is stopped", func() bool { return f.isPaused(id) })
	if kernels, err := f.space(id).Kernels().List(ctx); len(kernels) != 0 || err != nil || !f.isPaused(id) {
		t.Errorf("listing gave %v, %v, and must not wake the space", kernels, err)
	}
}

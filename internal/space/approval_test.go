package space_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	teeAsks    = `{"shell": {"approvalRequired": ["tee"]}, "filesystem": {"blockedPaths": ["*.key"]}}`
	teeBlocked = `{"shell": {"blockedPatterns": ["tee"]}}`
)

// asking is a message whose second operation needs approval.
func asking() protocol.Message {
	return script("echo 1 >> log", "echo 2 | tee -a log", "echo 3 >> log")
}

// waiting returns a run of asking that has stopped, in a space of its own.
func (f *fixture) waiting() protocol.Run {
	f.t.Helper()
	run := f.run(f.createWith(teeAsks), asking())
	wentAs(f.t, run, "awaiting_approval: shell approvalRequired")
	return run
}

func (f *fixture) answer(run protocol.Run, decision protocol.Decision) (protocol.Run, error) {
	answer := protocol.Approval{OperationID: run.PendingApproval.OperationID, Decision: decision, Reason: "as I say"}
	return f.Runs(alice).Resume(f.t.Context(), run.SpaceID, run.ID, answer, space.Observer{})
}

func (f *fixture) resume(run protocol.Run, decision protocol.Decision) protocol.Run {
	f.t.Helper()
	run, err := f.answer(run, decision)
	must(f.t, err)
	return run
}

func (f *fixture) reread(run protocol.Run) protocol.Run {
	f.t.Helper()
	run, err := f.Runs(alice).Get(f.t.Context(), run.SpaceID, run.ID)
	must(f.t, err)
	return run
}

// wentAs checks a run's status and the types of its events.
func wentAs(t *testing.T, run protocol.Run, want string) {
	t.Helper()
	got := string(run.Status) + ":"
	for _, event := range run.Events {
		got += " " + string(event.Type)
	}
	waits := run.Status == protocol.RunAwaitingApproval
	if got != want || (run.PendingApproval != nil) != waits || (run.CompletedAt == nil) != waits {
		t.Fatalf("got %q, want %q: %+v", got, want, run)
	}
}

func TestRunWaitsThroughARestartAndRunsTheApprovedOperationOnce(t *testing.T) {
	f := start(t, space.Options{})
	run := f.waiting()
	f.prints(run.SpaceID, "cat log", "1\n")
	f.restart()
	run = f.reread(run)
	pending := run.PendingApproval
	if pending == nil || pending.OperationID != "op_2" ||
		pending.Details["command"] != "echo 2 | tee -a log" || !strings.Contains(pending.Reason, `"tee"`) {
		t.Fatalf("got %+v", run)
	}
	resumed := f.resume(run, protocol.Approved)
	for _, ended := range []protocol.Run{resumed, f.reread(run)} {
		wentAs(t, ended, "completed: shell approvalRequired shell shell")
		if !ended.Succeeded() {
			t.Errorf("it does not count as a success: %+v", ended)
		}
	}
	refused(t, errOf(f.answer(run, protocol.Approved)), protocol.CodeConflict, "waits for no approval")
	f.prints(run.SpaceID, "cat log", "1\n2\n3\n")
}

func TestAnArgvAndItsBytesShowInTheApprovalAndTheAudit(t *testing.T) {
	f := start(t, space.Options{})
	run := f.run(f.createWith(teeAsks), protocol.Message{Operations: []protocol.Operation{
		{Type: protocol.OpShell, Argv: []string{"tee", "a b"}, StdinBase64: "aGn/"},
	}})
	wentAs(t, run, "awaiting_approval: approvalRequired")
	details := f.reread(run).PendingApproval.Details
	if details["command"] != "tee 'a b'" || fmt.Sprint(details["argv"]) != "[tee a b]" ||
		details["stdin"] != "hi\uFFFD" {
		t.Errorf("got %+v", details)
	}
	wentAs(t, f.resume(run, protocol.Approved), "completed: approvalRequired shell")
	entries, _, err := f.Runs(alice).ListAudit(t.Context(), run.SpaceID, protocol.AuditApproval, space.Query{})
	must(t, err)
	if len(entries) != 1 || entries[0].Target != "tee 'a b'" {
		t.Errorf("the audit log has %+v", entries)
	}
	f.prints(run.SpaceID, "od -An -tx1 'a b'", " 68 69 ff\n")
}

func TestDeniedOperationIsRecordedAndTheRunGoesOnUnlessToldToStop(t *testing.T) {
	f := start(t, space.Options{})
	run := f.resume(f.waiting(), protocol.Denied)
	wentAs(t, run, "completed: shell approvalRequired policyDenied shell")
	if !strings.Contains(run.Events[2].Reason, "as I say") || run.Succeeded() {
		t.Errorf("got %+v", run)
	}
	f.prints(run.SpaceID, "cat log", "1\n3\n")
	message := asking()
	message.StopOnError = true
	wentAs(t, f.resume(f.run(run.SpaceID, message), protocol.Denied), "completed: shell approvalRequired policyDenied")
}

func TestOnlyOneOfRacingAnswersCounts(t *testing.T) {
	f := start(t, space.Options{})
	run := f.waiting()
	var group sync.WaitGroup
	var accepted atomic.Int32
	for range 8 {
		group.Go(func() {
			if _, err := f.answer(run, protocol.Approved); err == nil {
				accepted.Add(1)
			} else {
				refused(t, err, protocol.CodeConflict, run.ID)
			}
		})
	}
	group.Wait()
	if accepted.Load() != 1 {
		t.Errorf("%d answers were accepted", accepted.Load())
	}
	f.prints(run.SpaceID, "cat log", "1\n2\n3\n")
}

func TestAnAnswerCoversOneOperationAndComesFromItsOwner(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	first := f.run(f.createWith(teeAsks), script("echo 1 | tee -a log", "echo 2 | tee -a log"))
	yes := protocol.Approval{OperationID: "op_1", Decision: protocol.Approved}
	refused(t, errOf(f.Runs(bob).Resume(ctx, first.SpaceID, first.ID, yes, space.Observer{})),
		protocol.CodeSpaceNotFound, first.SpaceID)
	refused(t, errOf(f.answer(first, "yes")), protocol.CodeValidation, "approval.decision")
	second := f.resume(first, protocol.Approved)
	wentAs(t, second, "awaiting_approval: approvalRequired shell approvalRequired")
	refused(t, errOf(f.answer(first, protocol.Approved)), protocol.CodeConflict, `"op_2"`)
	f.prints(first.SpaceID, "cat log", "1\n")
	wentAs(t, f.resume(second, protocol.Approved), "completed: approvalRequired shell approvalRequired shell")
}

func TestCancellingOrDestroyingEndsAWait(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	cancelled, destroyed := f.waiting(), f.waiting()
	must(t, errOf(f.Runs(alice).Cancel(ctx, cancelled.SpaceID, cancelled.ID)))
	must(t, errOf(f.Destroy(ctx, alice, destroyed.SpaceID)))
	for _, run := range []protocol.Run{cancelled, destroyed} {
		wentAs(t, f.reread(run), "cancelled: shell approvalRequired")
		refused(t, errOf(f.answer(run, protocol.Approved)), protocol.CodeConflict, "cancelled")
	}
	f.prints(cancelled.SpaceID, "cat log", "1\n")
}

func TestApprovalDoesNotLiftABlockThatCameWhileItWaited(t *testing.T) {
	f := start(t, space.Options{})
	run := f.waiting()
	must(t, f.override(run.SpaceID, teeBlocked))
	wentAs(t, f.resume(run, protocol.Approved), "completed: shell approvalRequired policyDenied shell")

	id := f.createWith(teeAsks)
	run, err := f.space(id).Run(t.Context(), asking(),
		space.Observer{Approve: func(context.Context, protocol.PendingApproval) protocol.Approval {
			must(t, f.override(id, teeBlocked))
			return protocol.Approval{Decision: protocol.Approved}
		}})
	must(t, err)
	wentAs(t, run, "completed: shell policyDenied shell")
}

func TestWhereNobodyCanBeAskedApprovalIsDenied(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	run, err := f.RunOnce(ctx, alice, protocol.OneShot{
		Message: asking(), Space: &protocol.SpaceOptions{PolicyOverrides: overrides(t, teeAsks)},
	}, space.Observer{})
	must(t, err)
	wentAs(t, run, "completed: shell policyDenied shell")
	refused(t, errOf(f.space(f.createWith(teeAsks)).Exec(ctx, space.Command{Argv: []string{"tee"}})),
		protocol.CodePolicyDenied, "nobody can be asked")
}

func TestApproverAnswersOnTheSpot(t *testing.T) {
	f := start(t, space.Options{})
	for decision, log := range map[protocol.Decision]string{
		protocol.Approved: "1\n2\n3\n", protocol.Denied: "1\n3\n", "": "1\n3\n",
	} {
		id, asked := f.createWith(teeAsks), ""
		must(t,
			errOf(f.space(id).Run(t.Context(), asking(),
				space.Observer{Approve: func(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
					asked += fmt.Sprint(pending.Details["command"])
					return protocol.Approval{Decision: decision}
				}})))
		f.prints(id, "cat log", log)
		if asked != "echo 2 | tee -a log" {
			t.Errorf("was asked about %q", asked)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	run, err := f.space(f.createWith(teeAsks)).Run(ctx, script("tee"),
		space.Observer{Approve: func(context.Context, protocol.PendingApproval) protocol.Approval {
			cancel()
			return protocol.Approval{}
		}})
	must(t, err)
	wentAs(t, run, "cancelled:")
}

func TestAuditLogTellsWhatWasDecidedAndOutlivesItsSpace(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	run := f.resume(f.waiting(), protocol.Approved)
	id := run.SpaceID
	refused(t, f.write(id, "a.key", "x"), protocol.CodePolicyDenied, "*.key")
	must(t, f.override(id, teeBlocked))
	must(t, f.write(id, "a", "x"))
	must(t, errOf(f.Destroy(ctx, alice, id)))
	f.restart()

	logs := func(kind protocol.AuditKind, query space.Query, wantMore bool, want ...string) {
		t.Helper()
		page, more, err := f.Runs(alice).ListAudit(ctx, id, kind, query)
		must(t, err)
		var got []string
		for _, e := range page {
			got = append(got,
				strings.Join(strings.Fields(fmt.Sprintln(e.Kind, e.Outcome, e.Action, e.OperationID, e.Rule, e.KeyID)),
					" "))
		}
		if strings.Join(got, "\n") != strings.Join(want, "\n") || more != wantMore {
			t.Errorf("got %q and more=%t, want %q", got, more, want)
		}
	}
	all := []string{
		"decision allowed writeFile", "policy allowed update alice",
		"decision denied writeFile filesystem.blockedPaths",
		"decision allowed shell op_3", "decision allowed shell op_2", "approval approved shell op_2 alice",
		"decision asked shell op_2 shell.approvalRequired", "decision allowed shell op_1",
	}
	logs("", space.Query{}, false, all...)
	logs("", space.Query{Limit: 2, Offset: 1}, true, all[1:3]...)
	logs("", space.Query{Status: "denied"}, false, all[2])
	logs(protocol.AuditApproval, space.Query{}, false, all[5])
	_, _, err := f.Runs(bob).ListAudit(ctx, id, "", space.Query{})
	refused(t, err, protocol.CodeSpaceNotFound, id)
	_, _, err = f.Runs(alice).ListAudit(ctx, id, "gossip", space.Query{})
	refused(t, err, protocol.CodeValidation, "kind")
}

func TestInputForAShellNeedsApprovalWhichSaysIfItIsCut(t *testing.T) {
	f := start(t, space.Options{})
	id := f.createWith(teeAsks)
	for padding, cut := range map[int]bool{0: false, 100_000: true} {
		message := script("bash")
		stdin := strings.Repeat("\n", padding) + "tee log"
		message.Operations[0].Stdin = stdin
		run := f.run(id, message)
		wentAs(t, run, "awaiting_approval: approvalRequired")
		details := run.PendingApproval.Details
		if (details["stdin"] != stdin) != cut || (details["stdinTruncated"] == true) != cut ||
			cut && details["stdinBytes"] != len(stdin) {
			t.Errorf("with %d bytes: cut is %v, of %v", len(stdin), details["stdinTruncated"], details["stdinBytes"])
		}
	}
}

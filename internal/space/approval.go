package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// An Approver asks someone who is at hand. Anything but protocol.Approved denies.
type Approver func(context.Context, protocol.PendingApproval) protocol.Approval

// Resume answers the approval that a run waits for, and carries the run on as
// Run does. Only the first answer counts; another is a CONFLICT.
func (s *Service) Resume(ctx context.Context, caller Caller, spaceID, runID string, answer protocol.Approval, observer Observer) (protocol.Run, error) {
	if err := (protocol.Resumption{Approval: answer}).Validate(); err != nil {
		return protocol.Run{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Run{}, err
	}
	defer s.work.Done()
	record, err := s.recordedRun(ctx, caller, spaceID, runID)
	if err != nil {
		return protocol.Run{}, err
	}
	if pending := record.PendingApproval; pending == nil || pending.OperationID != answer.OperationID {
		return protocol.Run{}, notWaiting(record.Run, answer.OperationID)
	}
	if record.PendingApproval.OperationType == protocol.OpCapability {
		return s.resumeInFlight(ctx, caller, runID, answer, observer)
	}
	sp, err := s.usable(ctx, caller, spaceID)
	if err != nil {
		return protocol.Run{}, err
	}
	if err := s.store.LoadEvents(ctx, &record); err != nil {
		return protocol.Run{}, err
	}
	remainder, err := s.store.RemainingOperations(ctx, runID, answer.OperationID)
	if err != nil {
		return protocol.Run{}, explainAnswer(err, runID, answer)
	}
	r := s.newRun(sp, record.Run, observer)
	r.state.Status, r.state.PendingApproval, r.answer = protocol.RunRunning, nil, &answer
	for _, event := range r.state.Events {
		r.room -= len(encode(event).encoded)
	}
	r.cost.Store(quota.AnswerCopies * record.EventBytes)
	return s.carryOut(ctx, r, remainder, func() error {
		entry := answerEntry(r.auditEntry(remainder.Operations[0]), answer, caller.KeyID)
		return explainAnswer(s.store.ResumeRun(ctx, s.options.Owner.ID, s.auditLog.stamp(sp.id, entry)), runID, answer)
	})
}

func notWaiting(run protocol.Run, operationID string) error {
	if run.PendingApproval != nil {
		return protocol.Errorf(protocol.CodeConflict, "run %s waits for an answer on operation %q, not on %q", run.ID, run.PendingApproval.OperationID, operationID)
	}
	return protocol.Errorf(protocol.CodeConflict, "run %s is %s, and waits for no approval", run.ID, run.Status)
}

func explainAnswer(err error, runID string, answer protocol.Approval) error {
	if errors.Is(err, store.ErrNotFound) {
		return protocol.Errorf(protocol.CodeConflict, "operation %q of run %s has been answered already, or the run was cancelled", answer.OperationID, runID)
	}
	return err
}

func pendingApproval(operation protocol.Operation, decision policy.Decision) protocol.PendingApproval {
	details := map[string]any{"rule": decision.Rule, "command": operation.Command}
	if operation.Type == protocol.OpCode {
		details = map[string]any{"rule": decision.Rule, "code": operation.Code, "language": languageOf(operation), "context": contextOf(operation)}
	}
	// Whoever answers must see all that shapes what the command does.
	for name, value := range map[string]string{"cwd": operation.Cwd, "stdin": clip(operation.Stdin)} {
		if value != "" {
			details[name] = value
		}
	}
	if len(operation.Stdin) > maxErrorBytes {
		details["stdinTruncated"], details["stdinBytes"] = true, len(operation.Stdin)
	}
	if len(operation.Env) > 0 {
		details["env"] = operation.Env
	}
	return protocol.PendingApproval{OperationID: operation.ID, OperationType: operation.Type, Reason: clip(decision.Reason), Details: details}
}

func approvalEvent(pending protocol.PendingApproval) protocol.Event {
	return protocol.Event{
		Type: protocol.EventApprovalRequired, Timestamp: store.Now(), OperationID: pending.OperationID,
		OperationType: pending.OperationType, Reason: pending.Reason, Details: pending.Details,
	}
}

func askedEntry(entry protocol.AuditEntry, decision policy.Decision) protocol.AuditEntry {
	entry.Kind, entry.Outcome, entry.Rule, entry.Reason = protocol.AuditDecision, protocol.OutcomeAsked, decision.Rule, decision.Reason
	return entry
}

func answerEntry(entry protocol.AuditEntry, answer protocol.Approval, keyID string) protocol.AuditEntry {
	entry.Kind, entry.Outcome, entry.Reason, entry.KeyID = protocol.AuditApproval, protocol.OutcomeDenied, answer.Reason, keyID
	if answer.Decision == protocol.Approved {
		entry.Outcome = protocol.OutcomeApproved
	}
	return entry
}

// settle has an approver, if there is one, answer a decision that asks. The
// policy may change while someone thinks, so judge then decides again.
func (sp *space) settle(ctx context.Context, decision policy.Decision, judge func() policy.Decision, operation protocol.Operation, entry protocol.AuditEntry, approve Approver) policy.Decision {
	if decision.Verdict != policy.Ask {
		return decision
	}
	if approve == nil {
		decision.Verdict, decision.Reason = policy.Deny, decision.Reason+", and nobody can be asked here"
		decision.Suggestion = "do it in a way that needs no approval, or run it in a space that lasts, where a run can wait for an answer"
		return decision
	}
	sp.audit(askedEntry(entry, decision))
	answer := approve(ctx, pendingApproval(operation, decision))
	sp.audit(answerEntry(entry, answer, sp.keyID))
	return answered(judge(), answer)
}

// answered applies an answer to what the policy says now. An approval lifts
// only the need for one, and never a rule that denies.
func answered(decision policy.Decision, answer protocol.Approval) policy.Decision {
	switch {
	case decision.Verdict == policy.Deny:
		return decision
	case answer.Decision == protocol.Approved:
		return policy.Decision{Verdict: policy.Allow}
	}
	rule := cmp.Or(decision.Rule, "shell.approvalRequired")
	return policy.Decision{
		Verdict: policy.Deny, Rule: rule,
		Reason:     fmt.Sprintf("approval was needed (%s) and was denied: %s", rule, cmp.Or(answer.Reason, "no reason was given")),
		Suggestion: "do not send the same operation again; find another way, or ask the user",
	}
}

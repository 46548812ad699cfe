package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Every approval goes through space.ask: an operation's, a command's, a process's and a tool call's.
// They differ only in the approver, which is a caller who is at hand, or Resume, or nobody.

// An Approver asks someone who is at hand. Anything but protocol.Approved denies.
type Approver func(context.Context, protocol.PendingApproval) protocol.Approval

// An approver returns an error if it got no answer. A nil one stands for nobody.
type approver func(context.Context, protocol.PendingApproval) (answer, error)

// An answer is an approval or a denial, with the key that gave it.
type answer struct {
	protocol.Approval
	keyID string
}

var errNobody = errors.New("nobody can be asked here")

// ask puts a question to an approver, and audits both it and the answer.
func (sp *space) ask(
	ctx context.Context, by approver, rule string, pending protocol.PendingApproval, entry protocol.AuditEntry,
) (answer, error) {
	if by == nil {
		return answer{}, errNobody
	}
	asked := entry
	asked.Kind = protocol.AuditDecision
	asked.Outcome = protocol.OutcomeAsked
	asked.Rule = rule
	asked.Reason = pending.Reason
	sp.audit(asked)
	given, err := by(ctx, pending)
	if err == nil {
		sp.audit(given.auditEntry(entry))
	}
	return given, err
}

func (a answer) auditEntry(entry protocol.AuditEntry) protocol.AuditEntry {
	entry.Kind = protocol.AuditApproval
	entry.Outcome = protocol.OutcomeDenied
	entry.Reason = a.Reason
	entry.KeyID = a.keyID
	if a.Decision == protocol.Approved {
		entry.Outcome = protocol.OutcomeApproved
	}
	return entry
}

// approverOf returns nil for nil.
func (sp *space) approverOf(approve Approver) approver {
	if approve == nil {
		return nil
	}
	return func(ctx context.Context, pending protocol.PendingApproval) (answer, error) {
		given := approve(ctx, pending)
		return answer{given, sp.keyID}, context.Cause(ctx) // an approver that was cut short has not denied
	}
}

// approver returns who answers for the run's operations and their tool calls.
func (r *run) approver() approver {
	switch {
	case r.observer.Approve != nil:
		return r.space.approverOf(r.observer.Approve)
	case r.space.kind.recorded:
		return r.waitForResume
	}
	return nil
}

// decide returns a decision that allows or denies. If judge's asks, it asks the approver,
// and then judges again, since the policy may change while someone thinks.
func (sp *space) decide(
	ctx context.Context, judge func() policy.Decision,
	operation protocol.Operation, entry protocol.AuditEntry, by approver,
) (policy.Decision, error) {
	decision := judge()
	if decision.Verdict != policy.Ask {
		return decision, nil
	}
	given, err := sp.ask(ctx, by, decision.Rule, pendingApproval(operation, decision), entry)
	if errors.Is(err, errNobody) {
		decision.Verdict, decision.Reason = policy.Deny, decision.Reason+", and "+err.Error()
		decision.Suggestion = "do it in a way that needs no approval, " +
			"or run it in a space that lasts, where a run can wait for an answer"
		return decision, nil
	}
	if err != nil {
		if _, waits := errors.AsType[needsResume](err); !waits { // the log must not end at a question
			sp.audit(answer{
				protocol.Approval{Decision: protocol.Denied, Reason: err.Error()}, sp.keyID,
			}.auditEntry(entry))
		}
		return policy.Decision{Verdict: policy.Deny}, err
	}
	return applyAnswer(judge(), given.Approval), nil
}

// applyAnswer applies an answer to what the policy says now. An approval lifts
// only the need for one, and never a rule that denies.
func applyAnswer(decision policy.Decision, given protocol.Approval) policy.Decision {
	switch {
	case decision.Verdict == policy.Deny:
		return decision
	case given.Decision == protocol.Approved:
		return policy.Decision{Verdict: policy.Allow}
	}
	rule := cmp.Or(decision.Rule, "shell.approvalRequired")
	return policy.Decision{
		Verdict: policy.Deny, Rule: rule,
		Reason:     fmt.Sprintf("approval was needed (%s) and was denied: %s", rule, reasonOf(given)),
		Suggestion: "do not send the same operation again; find another way, or ask the user",
	}
}

func reasonOf(given protocol.Approval) string { return cmp.Or(given.Reason, "no reason was given") }

func pendingApproval(operation protocol.Operation, decision policy.Decision) protocol.PendingApproval {
	details := map[string]any{"rule": decision.Rule, "command": commandLine(operation)}
	if operation.Type == protocol.OpCode {
		details = map[string]any{
			"rule": decision.Rule, "code": operation.Code,
			"language": languageOf(operation), "context": contextOf(operation),
		}
	}
	// Whoever answers must see all that shapes what the command does.
	stdin := operation.Input()
	for name, value := range map[string]string{
		"cwd": operation.Cwd, "session": operation.Session, "fromSession": operation.FromSession,
		"user":  string(operation.User),
		"stdin": strings.ToValidUTF8(output.Clip(stdin), "\uFFFD"),
	} {
		if value != "" {
			details[name] = value
		}
	}
	if len(stdin) > output.ClipBytes {
		details["stdinTruncated"], details["stdinBytes"] = true, len(stdin)
	}
	if len(operation.Argv) > 0 {
		details["argv"] = operation.Argv
	}
	if operation.OpenStdin {
		details["openStdin"] = true
	}
	if len(operation.Env) > 0 {
		details["env"] = operation.Env
	}
	return protocol.PendingApproval{
		OperationID: operation.ID, OperationType: operation.Type,
		Reason: output.Clip(decision.Reason), Details: details,
	}
}

func approvalEvent(pending protocol.PendingApproval) protocol.Event {
	return protocol.Event{
		Type: protocol.EventApprovalRequired, Timestamp: store.Now(), OperationID: pending.OperationID,
		OperationType: pending.OperationType, Reason: pending.Reason, Details: pending.Details,
	}
}

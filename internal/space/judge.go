package space

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// A denial is the error of a request that the policy refused.
type denial struct {
	policy.Decision
	// details, if any, go to the caller beside the decision.
	details map[string]any
}

// refuse returns nil for a decision that allows, and otherwise a denial.
func refuse(decision policy.Decision) error {
	if decision.Verdict == policy.Allow {
		return nil
	}
	return denial{Decision: decision}
}

func (d denial) Error() string {
	if d.Suggestion == "" {
		return d.Reason
	}
	return d.Reason + "; " + d.Suggestion
}

func (d denial) forCaller() *protocol.Error {
	details := map[string]any{"rule": d.Rule, "reason": d.Reason, "suggestion": d.Suggestion}
	maps.Copy(details, d.details)
	return &protocol.Error{Code: protocol.CodePolicyDenied, Message: d.Error(), Details: details}
}

func (d denial) event(operation protocol.Operation) protocol.Event {
	return protocol.Event{
		Type: protocol.EventPolicyDenied, Timestamp: store.Now(), OperationID: operation.ID, OperationType: operation.Type,
		Rule: d.Rule, Reason: clip(d.Reason), Suggestion: clip(d.Suggestion),
	}
}

// policy returns the rules that are in force now.
func (sp *space) policy() *policy.Policy { return sp.rules.Load() }

// policyOf resolves a record's policy. One that the configuration no longer
// defines denies everything.
func (s *Service) policyOf(record store.Space) *policy.Policy {
	rules, err := s.options.Policies.Resolve(record.Policy, record.PolicyOverrides)
	if err != nil {
		s.log.Warn("a space's policy no longer resolves, so all is denied there", "space", record.ID, "error", err)
		return policy.Missing(record.Policy)
	}
	return rules
}

// admitPolicy resolves the policy that a caller asks for. place precedes the
// fields that an error names.
func (s *Service) admitPolicy(place string, options protocol.SpaceOptions) (*policy.Policy, error) {
	rules, err := s.options.Policies.Resolve(cmp.Or(options.Policy, policy.Default), options.PolicyOverrides)
	if err == nil {
		err = s.options.Policies.CheckCeiling(options.PolicyOverrides)
	}
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Details["field"] != nil {
		refusal.Message, refusal.Details["field"] = place+refusal.Message, fmt.Sprint(place, refusal.Details["field"])
	}
	return rules, err
}

// checkTimeouts refuses a whole message that asks for more time than it may have.
func checkTimeouts(rules *policy.Policy, message protocol.Message) error {
	limit := rules.MaxTimeout().Milliseconds()
	for i, operation := range message.Operations {
		if operation.Timeout > limit {
			refusal := protocol.Invalid(fmt.Sprintf("operations[%d].timeout", i),
				"must be at most %d ms (shell.maxTimeout), not %d; start a longer job in the background", limit, operation.Timeout)
			refusal.Details["maximum"] = limit
			return refusal
		}
	}
	return nil
}

// timeoutOf is bounded again here, since the policy may have changed while the run waited.
func (sp *space) timeoutOf(operation protocol.Operation) time.Duration {
	rules := sp.policy()
	return min(cmp.Or(time.Duration(operation.Timeout)*time.Millisecond, rules.DefaultTimeout()), rules.MaxTimeout())
}

// judge decides on an operation before it starts. Paths are judged later, in
// files.locate, since their links must be resolved first.
func (sp *space) judge(operation protocol.Operation) policy.Decision {
	if operation.Type == protocol.OpCode {
		return sp.policy().Code(languageOf(operation))
	}
	if operation.Type != protocol.OpShell {
		return policy.Decision{Verdict: policy.Allow}
	}
	return sp.policy().ShellWithInput(operation.Command, operation.Stdin, sp.callersEnv(operation.Env))
}

// auditRequest records how the policy answered a request that ended with err.
func (sp *space) auditRequest(entry protocol.AuditEntry, err error) {
	entry.Kind, entry.Outcome = protocol.AuditDecision, protocol.OutcomeAllowed
	if denied, ok := errors.AsType[denial](err); ok {
		entry.Outcome, entry.Rule, entry.Reason = protocol.OutcomeDenied, denied.Rule, denied.Reason
	}
	sp.audit(entry)
}

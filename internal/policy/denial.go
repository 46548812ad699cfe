package policy

import (
	"maps"

	"github.com/agent-spaces/spaces/protocol"
)

// A Denial is the error of a request that a policy refused.
type Denial struct {
	Decision
	// Details, if any, go to the caller beside the decision.
	Details map[string]any
}

// Err returns nil for a decision that allows, and otherwise a Denial.
func (d Decision) Err() error {
	if d.Verdict == Allow {
		return nil
	}
	return Denial{Decision: d}
}

func (d Denial) Error() string {
	if d.Suggestion == "" {
		return d.Reason
	}
	return d.Reason + "; " + d.Suggestion
}

// ForCaller returns the denial as a POLICY_DENIED.
func (d Denial) ForCaller() *protocol.Error {
	details := map[string]any{"rule": d.Rule, "reason": d.Reason, "suggestion": d.Suggestion}
	maps.Copy(details, d.Details)
	return &protocol.Error{Code: protocol.CodePolicyDenied, Message: d.Error(), Details: details}
}

// Package policy decides what a space may do. Its functions are pure.
//
// A Policy has up to two layers of rules: the space's own, and the operator's
// ceiling. Each request is judged by both, and the stricter answer wins.
package policy

import (
	"fmt"

	"github.com/agent-spaces/spaces/protocol"
)

// Verdict is the outcome of a Decision.
type Verdict int

// The verdicts. The zero one denies.
const (
	Deny Verdict = iota
	Ask
	Allow
)

// A Decision is a policy's answer. All but Allow come with the other fields.
type Decision struct {
	Verdict Verdict
	// Rule is the field that decided, such as shell.blockedPatterns.
	Rule string
	// Reason names the rule and the pattern. Suggestion is a way forward that a
	// model can follow. Both begin in lower case and end with no full stop.
	Reason, Suggestion string
}

var allow = Decision{Verdict: Allow}

// A Policy is immutable, so its methods may run at once.
type Policy struct {
	// layers holds the space's own rules, then the ceiling if there is one.
	layers []*layer
	// explicit holds the timeouts that did not come from a preset.
	explicit timeouts
	// offline is set if the network was turned off by choice, and not just by a preset.
	offline bool
	// workdir is set by InWorkdir.
	workdir string
}

// Missing returns the policy of a space whose own is no longer defined. It denies everything.
func Missing(name string) *Policy {
	return &Policy{layers: []*layer{{missing: name, readOnly: true, timeouts: presets[Default]().layer.timeouts}}}
}

// decide returns the strictest of the layers' answers.
func (p *Policy) decide(judge func(*layer) Decision) Decision {
	strictest := allow
	for _, l := range p.layers {
		if decision := judge(l); decision.Verdict < strictest.Verdict {
			strictest = decision
		}
		if strictest.Verdict == Deny {
			break
		}
	}
	return strictest
}

// deny returns a denial. Its reason ends with the rule, and says if that is the ceiling's.
func (l *layer) deny(rule, suggestion, format string, args ...any) Decision {
	source := rule
	if l.isCeiling {
		source += " in the operator's ceiling"
	}
	return Decision{Rule: rule, Reason: fmt.Sprintf(format, args...) + " (" + source + ")", Suggestion: suggestion}
}

// denyDisabled is the denial for a part of a space that is not enabled.
func (l *layer) denyDisabled(rule, reason, suggestion string) Decision {
	if l.missing != "" {
		return l.deny("policy", "create a new space, or ask the operator to restore that policy",
			"the policy %q is no longer defined as this space needs it, so everything is denied", l.missing)
	}
	return l.deny(rule, suggestion, "%s", reason)
}

// ceilingError is the error for an override that asks for more than the ceiling gives.
func ceilingError(field, format string, args ...any) error {
	err := protocol.Invalid("policyOverrides."+field,
		"asks for more than the operator's ceiling gives: %s", fmt.Sprintf(format, args...))
	err.Code = protocol.CodePolicyDenied
	return err
}

package space

import (
	"context"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
)

// A HostAsker decides on a connection to a host, which is spelt as the rule that
// would allow it. It must not wait. Its channel brings nil to allow, or else the
// reason why not. Until then the connection waits, and so do the space's timeouts.
type HostAsker func(host string) <-chan error

func (sp *space) setPolicy(rules *policy.Policy) {
	if sp.service.options.AskHost != nil {
		rules = rules.WithHostApproval()
	}
	sp.rules.Store(rules)
}

func (sp *space) decideConnection(ctx context.Context, host string, port int) policy.Decision {
	if err := sp.checkKey(); err != nil {
		return policy.Decision{Verdict: policy.Deny, Rule: "key", Reason: err.Error()}
	}
	decision := sp.policy().Connect(host, port)
	if decision.Verdict != policy.Ask {
		return decision
	}
	answer := sp.service.options.AskHost(egress.Rule(host, port))
	var refusal error
	select {
	case refusal = <-answer: // an answer that is known must not buy a program time
	default:
		defer sp.clock.stop()()
		select {
		case refusal = <-answer:
		case <-ctx.Done():
			refusal = context.Cause(ctx)
		}
	}
	if refusal != nil {
		return policy.Decision{Verdict: policy.Deny, Rule: decision.Rule, Reason: refusal.Error()}
	}
	return policy.Decision{Verdict: policy.Allow}
}

package space

import (
	"context"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
)

// relistenTimeout bounds how long a guest can hold up a change of policy.
const relistenTimeout = 5 * time.Second

// A HostAsker decides on a connection to a host, which is spelt as the rule that
// would allow it. It must not wait. Its channel brings nil to allow, or else the
// reason why not. Until then the connection waits, and so do the space's timeouts.
//
// The question comes at the connection and not at the lookup, since resolvers give up within seconds.
type HostAsker func(host string) <-chan error

func (sp *space) newGate() *egress.Gate {
	served := egress.Space{Policy: sp.policy, Decide: sp.decideConnection, Audit: sp.audit}
	if len(sp.record().Secrets) > 0 {
		served.Authority = sp.service.secrets.Authority
		served.Secrets = func(ctx context.Context) ([]egress.Secret, error) {
			return sp.service.secretsOf(ctx, sp.record())
		}
	}
	return egress.NewGate(sp.service.dialer, served)
}

func (sp *space) decideConnection(ctx context.Context, host string, port int) policy.Decision {
	if err := sp.checkKey(); err != nil {
		return policy.Decision{Verdict: policy.Deny, Rule: "key", Reason: err.Error()}
	}
	decision := sp.gate.Rules().Connect(host, port)
	if decision.Verdict != policy.Ask {
		return decision
	}
	answered := sp.service.rules.AskHost(egress.Rule(host, port))
	var refusal error
	select {
	case refusal = <-answered: // an answer that is known must not buy a program time
	default:
		defer sp.clock.stop()()
		select {
		case refusal = <-answered:
		case <-ctx.Done():
			refusal = context.Cause(ctx)
		}
	}
	if refusal != nil {
		return policy.Decision{Verdict: policy.Deny, Rule: decision.Rule, Reason: refusal.Error()}
	}
	return policy.Decision{Verdict: policy.Allow}
}

// enforceNetwork, within a change, applies a new policy to the connections and listeners that the old one allowed.
func (sp *space) enforceNetwork(ctx context.Context) {
	sp.gate.Enforce()
	if sandbox.Connected(sp.box) {
		ctx, stop := sp.within(ctx)
		defer stop(nil)
		ctx, cancel := context.WithTimeout(ctx, relistenTimeout)
		defer cancel()
		_ = sp.box.Guest().Relisten(ctx) // a listener that stays leads only to a refusal
	}
}

// WatchNetwork collects the first hosts that the space is kept from, until refused is called or ctx ends.
func (h Space) WatchNetwork(ctx context.Context) (refused func() []string) {
	refused = sync.OnceValue(h.gate.Watch())
	context.AfterFunc(ctx, func() { refused() })
	return refused
}

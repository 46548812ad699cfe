package rest

import "github.com/agent-spaces/spaces/internal/policy/quota"

// urgentPlaces is far more than any honest client needs, and still a bound:
// an answer to an approval lasts as long as the rest of its run.
const urgentPlaces = 20_000

// admission holds the limits on requests.
type admission struct {
	rate quota.RateLimiter
	// urgent is for requests that end work or let it go on, once the other limits have refused them.
	ordinary, urgent quota.Slots
}

func newAdmission(options Options) *admission {
	const what, flag, advice = "requests in flight", "--max-requests", "let one end"
	return &admission{
		rate:     quota.RateLimiter{PerSecond: options.KeyRate},
		ordinary: quota.Slots{Total: options.MaxRequests, Share: options.KeyShare, What: what, Flag: flag, Advice: advice},
		urgent:   quota.Slots{Total: max(urgentPlaces, options.MaxRequests), Share: quota.Limit{Value: 50}, What: what, Flag: flag, Advice: advice},
	}
}

func always(*call) bool { return true }

// admit gives a key's call a place until leave, or refuses it at once. Metrics
// are not limited, since they matter most when the server is full.
func (a *admission) admit(c *call) error {
	if c.route.access != keyHolders {
		return nil
	}
	refusal := a.rate.Take(c.caller.KeyID, c.caller.Admin)
	if c.rated = refusal == nil; c.rated {
		refusal = c.take(&a.ordinary)
	}
	// The place comes first, since telling may take the body.
	if refusal != nil && c.route.urgent != nil && c.take(&a.urgent) == nil && c.route.urgent(c) {
		return nil
	}
	return refusal
}

// handOver stops counting a call that another replica will count.
func (a *admission) handOver(c *call) {
	if c.leave(); c.rated {
		c.rated = false
		a.rate.Refund(c.caller.KeyID)
	}
}

func (c *call) take(places *quota.Slots) error {
	err := places.Acquire(c.caller.KeyID, c.caller.Admin)
	if err == nil {
		c.place = places
	}
	return err
}

// leave may be repeated.
func (c *call) leave() {
	if c.place != nil {
		c.place.Release(c.caller.KeyID)
		c.place = nil
	}
}

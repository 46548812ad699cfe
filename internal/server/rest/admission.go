package rest

import "github.com/agent-spaces/spaces/internal/policy/quota"

// urgentSlots bounds the urgent requests in flight. It is far more than any honest client needs. A bound is
// still needed, since a request that answers an approval lasts as long as the rest of its run.
const urgentSlots = 20_000

// admission holds the limits on requests.
type admission struct {
	rate quota.RateLimiter
	// urgent is for requests that stop work or unblock it, such as a cancellation or an approval, once the rate
	// or the ordinary slots have refused them.
	ordinary, urgent quota.Slots
}

func newAdmission(options Options) *admission {
	const what, flag, hint = "requests in flight", "--max-requests", "let one end"
	return &admission{
		rate: quota.RateLimiter{PerSecond: options.KeyRate},
		ordinary: quota.Slots{
			Total: options.MaxRequests, Share: options.KeyShare, What: what, Flag: flag, Advice: hint,
		},
		urgent: quota.Slots{
			Total: max(urgentSlots, options.MaxRequests),
			Share: quota.Limit{Value: 50}, What: what, Flag: flag, Advice: hint,
		},
	}
}

func always(*call) bool { return true }

// admit applies the key's rate limit and acquires a slot, which the call holds until releaseSlot. It never
// waits. Admin-only routes are not limited, since metrics matter most when the server is full.
func (a *admission) admit(c *call) error {
	if c.route.access != accessAnyKey {
		return nil
	}
	err := a.rate.Take(c.caller.KeyID, c.caller.Admin)
	c.rateCharged = err == nil
	if c.rateCharged {
		err = c.acquireSlot(&a.ordinary)
	}
	// The urgent slot is acquired before route.urgent is asked, since that may read the body.
	if err != nil && c.route.urgent != nil && c.acquireSlot(&a.urgent) == nil && c.route.urgent(c) {
		return nil
	}
	return err
}

// refund undoes admit, for a call that is forwarded to another replica and will be counted there.
func (a *admission) refund(c *call) {
	c.releaseSlot()
	if c.rateCharged {
		c.rateCharged = false
		a.rate.Refund(c.caller.KeyID)
	}
}

func (c *call) acquireSlot(slots *quota.Slots) error {
	err := slots.Acquire(c.caller.KeyID, c.caller.Admin)
	if err == nil {
		c.slot = slots
	}
	return err
}

// releaseSlot is idempotent.
func (c *call) releaseSlot() {
	if c.slot != nil {
		c.slot.Release(c.caller.KeyID)
		c.slot = nil
	}
}

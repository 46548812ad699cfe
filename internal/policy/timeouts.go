package policy

import (
	"cmp"
	"fmt"
	"time"
)

// timeouts holds shell.timeout and shell.maxTimeout. Zero is unset.
type timeouts struct{ byDefault, limit time.Duration }

func (t timeouts) within(other timeouts) timeouts {
	return timeouts{shorter(t.byDefault, other.byDefault), shorter(t.limit, other.limit)}
}

// shorter returns the lesser of the durations that are set.
func shorter(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func (p *Policy) timeouts() timeouts { return p.layers[0].timeouts.within(p.explicit) }

// DefaultTimeout is that of an operation that gives none.
func (p *Policy) DefaultTimeout() time.Duration { return min(p.timeouts().byDefault, p.MaxTimeout()) }

// MaxTimeout is the most that an operation may ask for.
func (p *Policy) MaxTimeout() time.Duration { return p.timeouts().limit }

// ExecTimeout returns the timeout of a command in the user's own foreground, where zero is none.
// A preset's timeouts do not bind it; ones that an override, a named policy or the ceiling gives do.
func (p *Policy) ExecTimeout(asked time.Duration) (time.Duration, Decision) {
	limit := p.explicit.limit
	if asked == 0 {
		return shorter(p.explicit.byDefault, limit), allow
	}
	if limit == 0 || asked <= limit {
		return asked, allow
	}
	source := p.layers[len(p.layers)-1]
	if source.timeouts.limit != limit {
		source = p.layers[0]
	}
	return 0, source.deny("shell.maxTimeout", fmt.Sprintf("ask for %s or less", limit),
		"a timeout of %s is over the limit of %s", asked, limit)
}

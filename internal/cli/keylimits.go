package cli

import (
	"context"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/store"
)

// keyLimits returns the limits on each key. A default does not bind a server's
// only ordinary key, which has no other to starve. What the operator sets does.
func (a *app) keyLimits(records *store.Store) (share, rate quota.Limit) {
	limit := func(given, fallback int) quota.Limit {
		if given > 0 {
			return quota.Limit{Value: given}
		}
		return quota.Limit{Value: fallback, Waived: func() bool {
			several, err := records.HasSeveralNonAdminKeys(context.Background())
			return err == nil && !several
		}}
	}
	return limit(a.config.KeyShare, config.DefaultKeyShare), limit(a.config.KeyRate, config.DefaultKeyRate)
}

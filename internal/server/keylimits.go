package server

import (
	"context"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/policy/quota"
)

// keyLimits returns the limits on each key. A default limit is waived while the server has only
// one non-admin key, which has no other to starve. A limit that the operator sets always applies.
func (s *server) keyLimits() (share, rate quota.Limit) {
	limit := func(given, fallback int) quota.Limit {
		if given > 0 {
			return quota.Limit{Value: given}
		}
		return quota.Limit{Value: fallback, Waived: func() bool {
			several, err := s.records.HasSeveralNonAdminKeys(context.Background())
			return err == nil && !several
		}}
	}
	return limit(s.Settings.KeyShare, config.DefaultKeyShare), limit(s.Settings.KeyRate, config.DefaultKeyRate)
}

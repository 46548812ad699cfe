package space

import "github.com/agent-spaces/spaces/internal/store"

// EndLifetime gives a live space a fixed deadline of now.
func (s *Service) EndLifetime(id string) {
	_ = s.spaces.get(id).editRecord(func(next *settings) error { // it fails only for a space that has ended
		next.record.ExpiresAt, next.record.Sliding = new(store.Now()), false
		return nil
	})
}

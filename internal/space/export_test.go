package space

import "github.com/agent-spaces/spaces/internal/store"

// EndLifetime gives a live space a fixed deadline of now, and waits for no lock.
func (s *Service) EndLifetime(id string) {
	sp := s.held(Caller{Admin: true}, id)
	record := *sp.record.Load()
	record.ExpiresAt, record.Sliding = new(store.Now()), false
	sp.record.Store(&record)
}

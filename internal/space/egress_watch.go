package space

import (
	"context"
	"sync"
)

// WatchNetwork collects the first hosts that the caller's space is kept from,
// until refused is called or ctx ends. For a space that cannot be used there are none.
func (s *Service) WatchNetwork(ctx context.Context, caller Caller, id string) (refused func() []string) {
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return func() []string { return nil }
	}
	refused = sync.OnceValue(sp.gate.Watch())
	context.AfterFunc(ctx, func() { refused() })
	return refused
}

// Package quota divides what a server has among its API keys, so that none can
// starve another. Slots and RateLimiter refuse at once; only Memory makes a caller wait.
package quota

import (
	"sync"

	"github.com/agent-spaces/spaces/protocol"
)

// A Limit applies to each key but an admin's. Its zero value means no limit.
type Limit struct {
	Value int
	// Waived, if set, is asked before a refusal, and may lift the limit. It may be slow.
	Waived func() bool
}

func (l Limit) waived() bool { return l.Waived != nil && l.Waived() }

// Slots is a counting semaphore that is shared fairly among keys. Its methods may run at once.
type Slots struct {
	// Total is zero for no limit of either kind.
	Total int
	// Share is the percentage that a key may hold of the slots that other keys
	// do not hold. So each key leaves some free, and a key with none may take any free slot.
	Share Limit
	// What, Flag and Advice complete the errors, as in "live spaces", "--max-spaces" and "destroy one".
	What, Flag, Advice string

	mu    sync.Mutex
	taken int
	held  map[string]int
}

// Acquire gives a key a slot until Release. Its error names the limit that was reached.
func (s *Slots) Acquire(keyID string, admin bool) error {
	share := s.Share.Value
	if admin {
		share = 0
	}
	overShare, err := s.take(keyID, share)
	if overShare && s.Share.waived() {
		_, err = s.take(keyID, 0)
	}
	return err
}

func (s *Slots) take(keyID string, share int) (overShare bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held, free := s.held[keyID], s.Total-s.taken
	switch {
	case s.Total == 0:
	case free <= 0:
		return false, protocol.Errorf(protocol.CodeAtCapacity,
			"the limit of %d %s (%s) is reached; %s, or try again later", s.Total, s.What, s.Flag, s.Advice)
	case share > 0 && held > 0 && float64(held+1)*100 > float64(share)*float64(held+free):
		return true, protocol.Errorf(protocol.CodeAtCapacity,
			"this key has %d of the server's %d %s (%s), and the rest are kept for other keys (--key-share); "+
				"%s, or try again later", held, s.Total, s.What, s.Flag, s.Advice)
	}
	s.addLocked(keyID, 1)
	return false, nil
}

// ForceAcquire counts a slot that a key had before, whatever the limits are now.
func (s *Slots) ForceAcquire(keyID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(keyID, 1)
}

// Release frees a slot.
func (s *Slots) Release(keyID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(keyID, -1)
}

func (s *Slots) addLocked(keyID string, count int) {
	if s.held == nil {
		s.held = map[string]int{}
	}
	s.taken += count
	s.held[keyID] += count
	if s.held[keyID] == 0 {
		delete(s.held, keyID)
	}
}

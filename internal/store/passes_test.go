package store

import (
	"errors"
	"testing"
	"time"
)

func TestExpiredPassIsNotFoundAndIsClearedAway(t *testing.T) {
	s := openNew(t)
	check(t, s.CreatePass(t.Context(), "old", Pass{KeyID: "key", ExpiresAt: Now()}))
	_, got := s.GetPass(t.Context(), "old")
	_, taken := s.TakePass(t.Context(), "old")
	if !errors.Is(got, ErrNotFound) || !errors.Is(taken, ErrNotFound) {
		t.Errorf("got %v and %v", got, taken)
	}
	check(t, s.CreatePass(t.Context(), "new", Pass{KeyID: "key", ExpiresAt: Now().Add(time.Hour)}))
	var count int
	check(t, s.reader.QueryRow("SELECT COUNT(*) FROM passes").Scan(&count))
	if count != 1 {
		t.Errorf("%d passes are kept", count)
	}
}

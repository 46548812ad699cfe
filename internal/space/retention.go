package space

import (
	"errors"
	"slices"
	"time"
)

// pruneRest lets other writes in between two batches.
const pruneRest = 5 * time.Millisecond

// pruner returns the chore that deletes history older than the retention.
func (s *Service) pruner() func() error {
	var due time.Time
	return func() error {
		if time.Now().Before(due) {
			return nil
		}
		due = time.Now().Add(min(s.options.Retention/10, time.Minute))
		before := time.Now().Add(-s.options.Retention)
		return errors.Join(
			s.inBatches(func() (bool, error) { return s.store.PruneHistory(s.life, before) }),
			s.pruneSpaces(before),
		)
	}
}

func (s *Service) inBatches(prune func() (found bool, err error)) error {
	for {
		found, err := prune()
		if s.life.Err() != nil {
			return nil
		}
		if !found || err != nil {
			return err
		}
		time.Sleep(pruneRest)
	}
}

// pruneSpaces passes over a space whose files will not go, since those of a space with no record are never touched.
func (s *Service) pruneSpaces(before time.Time) error {
	passed := 0
	return s.inBatches(func() (bool, error) {
		ids, err := s.store.SpacesToPrune(s.life, before, passed)
		if len(ids) == 0 || err != nil {
			return false, err
		}
		stuck, err := s.removeLeftovers(ids)
		if err != nil {
			return false, err
		}
		passed += len(stuck)
		return true, s.store.PruneSpaces(s.life, slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(stuck, id) }))
	})
}

// removeLeftovers returns the ids that still have files afterwards. Where there are leases, they see to this.
func (s *Service) removeLeftovers(ids []string) (stuck []string, err error) {
	if s.site != "" {
		return nil, nil
	}
	left, err := s.keptAmong(ids)
	if len(left) == 0 || err != nil {
		return nil, err
	}
	for _, id := range left {
		leave, err := s.settling.Lock(s.life, id)
		if err != nil {
			return nil, err
		}
		if err := s.backend.Remove(s.life, id); err != nil {
			s.log.Error("cannot remove the files of a space that is gone", "space", id, "error", err)
		}
		leave()
	}
	return s.keptAmong(left) // a backend may remove in the background, and fail there
}

func (s *Service) keptAmong(ids []string) ([]string, error) {
	kept, err := s.backend.Kept(s.life)
	return slices.DeleteFunc(kept, func(id string) bool { return !slices.Contains(ids, id) }), err
}

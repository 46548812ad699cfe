package store

import (
	"context"
	"time"
)

// pruneBatch keeps each write short, since on SQLite all others wait for it.
const pruneBatch = 64

// PruneHistory deletes a few of the runs, audit entries and tasks that ended
// before a time, and reports whether it found any.
func (s *Store) PruneHistory(ctx context.Context, before time.Time) (found bool, err error) {
	for _, name := range []string{"PruneRuns", "PruneAudit", "PruneTasks"} {
		err := s.transact(ctx, func(exec executor) error { return exec(name, before.UnixMicro(), pruneBatch) })
		if ignoreNotFound(err) != nil {
			return found, err
		}
		found = found || err == nil
	}
	return found, nil
}

// SpacesToPrune returns a few of the spaces that were destroyed before a time, and have no lease.
// It takes the oldest, less the first skip.
func (s *Store) SpacesToPrune(ctx context.Context, before time.Time, skip int) ([]string, error) {
	return queryAll(ctx, s, scanText, "SpacesToPrune", before.UnixMicro(), pruneBatch, skip)
}

// PruneSpaces deletes the records of destroyed spaces.
func (s *Store) PruneSpaces(ctx context.Context, ids []string) error {
	return s.transact(ctx, func(exec executor) error {
		for _, id := range ids {
			if err := ignoreNotFound(exec("PruneSpace", id)); err != nil {
				return err
			}
		}
		return nil
	})
}

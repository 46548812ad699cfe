package history

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
)

// pauseBetweenBatches lets other writes in.
const pauseBetweenBatches = 5 * time.Millisecond

// A Pruner deletes stored history that is older than the retention.
type Pruner struct {
	Store     *store.Store
	Retention time.Duration
	// RemoveLeftovers removes any files of destroyed spaces, and returns the ids that still have some.
	RemoveLeftovers func(ctx context.Context, ids []string) (stuck []string, err error)

	due time.Time
}

// PruneIfDue may be called often, by one goroutine.
func (p *Pruner) PruneIfDue(ctx context.Context) error {
	if time.Now().Before(p.due) {
		return nil
	}
	p.due = time.Now().Add(min(p.Retention/10, time.Minute))
	before := time.Now().Add(-p.Retention)
	err := inBatches(ctx, func() (bool, error) { return p.Store.PruneHistory(ctx, before) })
	return errors.Join(err, p.pruneSpaces(ctx, before))
}

func inBatches(ctx context.Context, prune func() (found bool, err error)) error {
	for {
		found, err := prune()
		if ctx.Err() != nil {
			return nil
		}
		if !found || err != nil {
			return err
		}
		time.Sleep(pauseBetweenBatches)
	}
}

// pruneSpaces skips a space whose files cannot be removed, since the files of a space with no record are never touched.
func (p *Pruner) pruneSpaces(ctx context.Context, before time.Time) error {
	skipped := 0
	return inBatches(ctx, func() (bool, error) {
		ids, err := p.Store.SpacesToPrune(ctx, before, skipped)
		if len(ids) == 0 || err != nil {
			return false, err
		}
		stuck, err := p.RemoveLeftovers(ctx, ids)
		if err != nil {
			return false, err
		}
		skipped += len(stuck)
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(stuck, id) })
		return true, p.Store.PruneSpaces(ctx, ids)
	})
}

package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// A pendingRemoval is a removal that must happen in the end.
type pendingRemoval struct{ remove func(context.Context) error }

// removeOrQueue carries out a removal now, or else fails and goes on trying in the background.
func (b *backend) removeOrQueue(ctx context.Context, name string, removal func(context.Context) error) error {
	err := b.CheckHealthy()
	if err == nil {
		err = removal(context.WithoutCancel(ctx))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.retryQueue, name); err != nil {
		b.retryQueue[name] = &pendingRemoval{removal}
	}
	return err
}

// retryRemoval retries what is owed under a name. Once it has succeeded, no retry can hit a new object of that name.
func (b *backend) retryRemoval(ctx context.Context, name string) error {
	queued := func() *pendingRemoval {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.retryQueue[name]
	}
	if queued() == nil {
		return nil
	}
	b.retrying.Lock()
	defer b.retrying.Unlock()
	pending := queued()
	if pending == nil {
		return nil
	}
	err := pending.remove(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.retryQueue[name] == pending {
		delete(b.retryQueue, name)
	}
	return err
}

func (b *backend) retryRemovals(ctx context.Context) (err error) {
	b.mu.Lock()
	names := slices.Collect(maps.Keys(b.retryQueue))
	b.mu.Unlock()
	for _, name := range names {
		err = cmp.Or(b.retryRemoval(ctx, name), err)
	}
	return err
}

package kube

import (
	"context"
	"maps"
	"slices"
)

// A pendingRemoval is a removal that has failed, and is retried until it succeeds.
type pendingRemoval struct{ remove func(context.Context) error }

// removeOrQueue tries a removal now. If that fails, it returns the error and queues the removal for a retry.
func (b *backend) removeOrQueue(ctx context.Context, name string, removal func(context.Context) error) error {
	err := b.CheckHealthy()
	if err == nil {
		err = removal(context.WithoutCancel(ctx))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.retryQueue, name)
	if err != nil {
		b.retryQueue[name] = &pendingRemoval{removal}
	}
	return err
}

// retryRemoval retries the removal that is queued under a name. Once it has succeeded, no retry can hit
// a new object of that name.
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
		if retryErr := b.retryRemoval(ctx, name); retryErr != nil {
			err = retryErr
		}
	}
	return err
}

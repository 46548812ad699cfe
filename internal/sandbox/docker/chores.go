package docker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	choreTime = 5 * time.Minute
	// maxFailures bounds what a long life with a broken engine can pile up.
	maxFailures = 8
)

// chores are work on containers that no caller waits for. Those for one id run in order.
type chores struct {
	mu sync.Mutex
	// last holds a channel for each id, which closes after its latest chore.
	last     map[string]chan struct{}
	failures []error
}

func (c *chores) add(id string, work func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		c.last = map[string]chan struct{}{}
	}
	earlier, done := c.last[id], make(chan struct{})
	c.last[id] = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		ctx, cancel := context.WithTimeout(context.Background(), choreTime)
		defer cancel()
		err := work(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil && len(c.failures) < maxFailures {
			c.failures = append(c.failures, err)
		}
		if c.last[id] == done {
			delete(c.last, id)
		}
	}()
}

// await waits for the chores that the ids have now.
func (c *chores) await(ctx context.Context, ids ...string) error {
	for _, id := range ids {
		c.mu.Lock()
		done := c.last[id]
		c.mu.Unlock()
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c *chores) awaitAll(ctx context.Context) error {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.last))
	c.mu.Unlock()
	return c.await(ctx, ids...)
}

// finish waits for all chores, and returns their failures.
func (c *chores) finish() error {
	_ = c.awaitAll(context.Background()) // only its context can fail it
	c.mu.Lock()
	defer c.mu.Unlock()
	err := errors.Join(c.failures...)
	c.failures = nil
	return err
}

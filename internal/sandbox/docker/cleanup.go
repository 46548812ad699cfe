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
	cleanupTimeout = 5 * time.Minute
	// maxFailures bounds the errors that a long-running server keeps while its engine is broken.
	maxFailures = 8
)

// A cleanupQueue removes and stops containers in the background, since the engine's removal is most of the cost
// of a destroy. The jobs for one id run in order.
type cleanupQueue struct {
	mu sync.Mutex
	// last holds a channel for each id, which closes after its latest job.
	last     map[string]chan struct{}
	failures []error
}

func (c *cleanupQueue) add(id string, work func(context.Context) error) {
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
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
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

// wait waits for the jobs that are queued for the ids now.
func (c *cleanupQueue) wait(ctx context.Context, ids ...string) error {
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

func (c *cleanupQueue) waitAll(ctx context.Context) error {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.last))
	c.mu.Unlock()
	return c.wait(ctx, ids...)
}

// drain waits for all jobs, and returns their failures.
func (c *cleanupQueue) drain() error {
	_ = c.waitAll(context.Background()) // only its context can fail it
	c.mu.Lock()
	defer c.mu.Unlock()
	err := errors.Join(c.failures...)
	c.failures = nil
	return err
}

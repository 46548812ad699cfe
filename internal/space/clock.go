package space

import (
	"context"
	"sync"
	"time"
)

// A clock counts the time during which a space waits for nobody's answer.
type clock struct {
	mu    sync.Mutex
	stops int
	// moving is closed when the last stop ends.
	moving    chan struct{}
	stoppedAt time.Time
	lost      time.Duration
}

// stop holds the clock until resume is called. Stops may overlap.
func (c *clock) stop() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stops++
	if c.stops == 1 {
		c.stoppedAt, c.moving = time.Now(), make(chan struct{})
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.stops--
		if c.stops == 0 {
			c.lost += time.Since(c.stoppedAt)
			close(c.moving)
		}
	}
}

// read returns the clock's time and, if it is stopped, a channel that closes when it goes on.
func (c *clock) read() (now time.Time, stopped <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stops > 0 {
		return c.stoppedAt.Add(-c.lost), c.moving
	}
	return time.Now().Add(-c.lost), nil
}

// sleep returns when the clock has gone on by duration, or ctx has ended.
func (c *clock) sleep(ctx context.Context, duration time.Duration) {
	began, _ := c.read()
	for ctx.Err() == nil {
		now, stopped := c.read()
		left := duration - now.Sub(began)
		if left <= 0 {
			return
		}
		var due <-chan time.Time
		if stopped == nil {
			due = time.After(left)
		}
		select {
		case <-due:
		case <-stopped:
		case <-ctx.Done():
		}
	}
}

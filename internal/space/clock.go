package space

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// codeTimedOut is what the guest reports when it keeps the time itself.
	codeTimedOut = 124
	// never stands for no timeout, which a cell cannot have.
	never = 10 * 365 * 24 * time.Hour
)

var errTimeUp = errors.New("the operation's time is up")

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
	if c.stops++; c.stops == 1 {
		c.stoppedAt, c.moving = time.Now(), make(chan struct{})
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.stops--; c.stops == 0 {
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

// A timeLimit is an operation's timeout. The guest keeps it, unless the space
// may have to wait for an answer. Then it ends the operation's context with errTimeUp.
type timeLimit struct {
	inGuest        time.Duration
	start, release func()
}

// limitTime also has the attendant leave at the release. A timeout of zero is none.
func (a *attendant) limitTime(ctx context.Context, timeout time.Duration) (context.Context, timeLimit) {
	if timeout == 0 || a.space.service.options.AskHost == nil && a.socket == "" {
		return ctx, timeLimit{inGuest: timeout, start: func() {}, release: a.leave}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	// Once, since the guest says when a cell begins.
	start := sync.OnceFunc(func() {
		a.begun.Store(true)
		go func() {
			a.clock.sleep(ctx, timeout)
			cancel(errTimeUp)
		}()
	})
	return ctx, timeLimit{inGuest: never, start: start, release: func() {
		cancel(nil)
		a.leave()
	}}
}

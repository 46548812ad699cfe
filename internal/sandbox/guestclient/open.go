package guestclient

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// unclosedTimeout is how long a new call waits while the guest has left more than wire.MaxUnclosed streams
// half closed.
const unclosedTimeout = 5 * time.Second

// open begins a call. yamux takes no context, and waits up to a minute for a guest that does not read. So for
// a caller with a deadline, the call is opened on another goroutine.
func (c *Client) open(ctx context.Context, request wire.Request) (*call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	namesUser := request.Command != nil && request.Command.User != "" || request.File != nil && request.File.User != ""
	if namesUser && c.ignoresUsers {
		return nil, &wire.Error{Reason: wire.Invalid, Message: "this space was started by an earlier release, " +
			"which cannot act as another user; pause and resume it"}
	}
	if _, hasDeadline := ctx.Deadline(); !hasDeadline {
		return c.begin(ctx, request)
	}
	var opened *call
	failed := make(chan error, 1)
	go func() {
		var err error
		opened, err = c.begin(ctx, request)
		failed <- err
	}()
	select {
	case err := <-failed:
		return opened, err
	case <-ctx.Done(): // which also closes the call
		return nil, context.Cause(ctx)
	}
}

func (c *Client) begin(ctx context.Context, request wire.Request) (*call, error) {
	defer time.AfterFunc(replyTimeout, func() { _ = c.abandon(errors.New("it did not take a call in time")) }).Stop()
	if err := c.awaitUnclosed(ctx); err != nil {
		return nil, err
	}
	c.calls.Add(1)
	conn, err := c.session.OpenStream()
	if err != nil {
		c.calls.Add(-1)
		return nil, c.abandon(err)
	}
	opened := &call{Stream: wire.NewStream(conn, wire.MaxReply), client: c, conn: conn}
	opened.ctx, opened.abort = context.WithCancelCause(ctx)
	forget := c.session.Watch(conn)
	context.AfterFunc(opened.ctx, func() {
		forget()
		_ = conn.SetDeadline(time.Now())
		_ = conn.Close()
		c.calls.Add(-1)
	})
	if err := opened.SendJSON(wire.KindRequest, request); err != nil {
		defer opened.close()
		return nil, opened.streamError(err)
	}
	return opened, nil
}

func (c *Client) awaitUnclosed(ctx context.Context) error {
	const step = 10 * time.Millisecond
	for waited := time.Duration(0); c.session.NumStreams()-int(c.calls.Load()) > wire.MaxUnclosed &&
		!c.session.IsClosed(); waited += step {
		if waited >= unclosedTimeout {
			return &wire.Error{
				Reason:  wire.Exhausted,
				Message: "the space has too many calls that are still closing; try again in a minute",
			}
		}
		if err := sleep(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

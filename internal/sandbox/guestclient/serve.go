package guestclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/wire"
)

const (
	// maxGuestCalls leaves room above what an honest guest opens, for calls that are closing.
	maxGuestCalls = wire.MaxConnections + wire.MaxLookups + wire.MaxToolCalls + 48
	// requestTimeout is how long a guest may take to say what it wants.
	requestTimeout = 30 * time.Second
)

// A Handler answers a call that the guest makes. The request and all that
// comes over the stream are hostile. ctx ends when the guest is gone.
type Handler func(ctx context.Context, request wire.Request, stream *wire.Stream) (result any, err error)

// Handlers maps the calls that a guest may make to their answers.
type Handlers map[wire.Method]Handler

// Serve answers the guest's calls from now on. Until then, all are refused.
func (c *Client) Serve(handlers Handlers) { c.handlers.Store(&handlers) }

// Relisten has the guest bring its listeners into line with a changed policy.
func (c *Client) Relisten(ctx context.Context) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.Relisten}, nil)
}

func (c *Client) acceptCalls() {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(ErrGone)
	var open atomic.Int32
	for {
		conn, err := c.session.AcceptStream()
		if err != nil {
			return
		}
		count := open.Add(1)
		if count > 2*maxGuestCalls { // even refusing a call takes memory
			_ = c.abandon(errors.New("it opened too many calls"))
			return
		}
		forget := c.session.Watch(conn)
		c.calls.Add(1)
		go func() {
			defer open.Add(-1)
			defer c.calls.Add(-1)
			defer forget()
			stream := wire.NewStream(conn, wire.MaxReply)
			result, err := c.handle(ctx, conn, stream, count > maxGuestCalls)
			_ = conn.SetWriteDeadline(time.Now().Add(requestTimeout))
			_ = stream.Reply(result, err) // the guest may have hung up
			// A call counts until the guest closes it too, or the multiplexer gives up on that.
			_ = conn.Close()
			_, _ = io.Copy(io.Discard, conn)
		}()
	}
}

func (c *Client) handle(ctx context.Context, conn *yamux.Stream, stream *wire.Stream, overLimit bool) (any, error) {
	if overLimit {
		return nil, &wire.Error{Reason: wire.Exhausted, Message: "the space has too many calls open"}
	}
	var request wire.Request
	watchdog := time.AfterFunc(requestTimeout, func() { _ = conn.Close() })
	err := stream.ReceiveRequest(&request)
	if !watchdog.Stop() || err != nil {
		return nil, cmp.Or(err, context.DeadlineExceeded)
	}
	if handlers := c.handlers.Load(); handlers != nil && (*handlers)[request.Method] != nil {
		return (*handlers)[request.Method](ctx, request, stream)
	}
	return nil, &wire.Error{Reason: wire.Denied, Message: "the host does not take this call"}
}

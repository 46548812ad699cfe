// Package guestclient is the host's client for the program inside a sandbox.
//
// A guest shares its sandbox with hostile code, so the client bounds the size
// of every reply and the time that it waits for one.
package guestclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/wire"
)

// ErrGone means that the guest died, was stopped, or broke the protocol. The
// client is closed then, and the sandbox must be started again.
var ErrGone = errors.New("the space's sandbox stopped")

// ErrOutOfMemory is ErrGone for a sandbox that its memory limit ended as a whole.
var ErrOutOfMemory = fmt.Errorf("%w because it ran out of memory", ErrGone)

// replyTimeout is how long a guest may take to answer, or to send each wire.ChunkSize of a long answer.
const replyTimeout = 2 * time.Minute

// A Client calls one guest. Its methods may run at once. They fail with a
// *wire.Error when the guest declines, with ErrGone, with the context's error,
// or with the error of a reader, writer or callback that the caller gave.
type Client struct {
	// Files has the file calls of the space's own user.
	Files
	session *wire.Session
	// defaults is what SetDefaults was last given.
	defaults atomic.Pointer[map[string]string]
	handlers atomic.Pointer[Handlers]
	// calls counts the calls, opened by either end, that the host has not closed.
	calls atomic.Int32
	// durable is set by SyncWrites.
	durable atomic.Bool
	cells   cellQueue
	// ignoresUsers is set for a guest that would act as the space's own user, whichever a call names.
	ignoresUsers bool

	diagnose       func() bool
	diagnosis      sync.Once
	ranOutOfMemory bool
}

// NewClient takes over conn, which leads to a guest.
func NewClient(conn io.ReadWriteCloser) (*Client, error) {
	session, err := wire.NewSession(newMuxGuard(conn), yamux.Client)
	if err != nil {
		return nil, err
	}
	client := &Client{session: session}
	client.Files = Files{client: client}
	go client.acceptCalls()
	return client, nil
}

// DiagnoseWith gives the client a way to learn why its guest is gone, for a
// sandbox whose guest cannot outlive a lack of memory. It must come before the
// client is shared. ranOutOfMemory is called at most once, and not after Close.
func (c *Client) DiagnoseWith(ranOutOfMemory func() bool) { c.diagnose = ranOutOfMemory }

// SetDefaults says which of the variables that commands get come from no caller.
// A warm parent is shared among spaces, so it may be started with these alone.
func (c *Client) SetDefaults(env map[string]string) { c.defaults.Store(&env) }

// Defaults returns what SetDefaults was last given. The caller must not change it.
func (c *Client) Defaults() map[string]string {
	if env := c.defaults.Load(); env != nil {
		return *env
	}
	return nil
}

// Done is closed once the guest is gone.
func (c *Client) Done() <-chan struct{} { return c.session.CloseChan() }

// Close hangs up, and fails the calls in progress with ErrGone.
func (c *Client) Close() error {
	c.diagnosis.Do(func() {}) // a guest that we hang up on needs none
	return c.session.Close()
}

// Ping returns once the guest answers.
func (c *Client) Ping(ctx context.Context) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.Ping}, nil)
}

// Busy reports whether the workload has any process.
func (c *Client) Busy(ctx context.Context) (busy bool, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.Busy}, &busy)
	return busy, err
}

// roundTrip makes a call that carries no data.
func (c *Client) roundTrip(ctx context.Context, request wire.Request, result any) error {
	call, err := c.open(ctx, request)
	if err != nil {
		return err
	}
	defer call.close()
	return call.finish(result, nil)
}

// A call is one request and its replies.
type call struct {
	*wire.Stream
	client *Client
	conn   *yamux.Stream
	ctx    context.Context
	abort  context.CancelCauseFunc
	// noTimeout is set when the guest may stay silent for any time, as it does while a command runs.
	noTimeout atomic.Bool
	// waited is how long the guest has taken over the last received bytes.
	waited   time.Duration
	received int
}

func (c *call) close() { c.abort(nil) }

// upload sends all of data in the background, since the guest may answer
// before it has read everything. A failure to read data goes to failed.
func (c *call) upload(data io.Reader, failed func(error)) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		buf := make([]byte, wire.ChunkSize)
		for {
			n, err := data.Read(buf)
			if n > 0 && c.Send(wire.KindData, buf[:n]) != nil {
				return
			}
			if errors.Is(err, io.EOF) {
				_ = c.Send(wire.KindEnd, nil) // the receiving side sees a broken stream too
				return
			}
			if err != nil {
				failed(err)
				return
			}
		}
	}()
	return done
}

// receive returns the next frame, or the guest's failure as an error.
func (c *call) receive() (wire.Kind, []byte, error) {
	began := time.Now()
	if !c.noTimeout.Load() {
		_ = c.conn.SetReadDeadline(began.Add(replyTimeout - c.waited))
	}
	// Checked after the deadline is set, which may have undone the abort's.
	if c.ctx.Err() != nil {
		return 0, nil, context.Cause(c.ctx)
	}
	kind, payload, err := c.Receive()
	if err != nil {
		return 0, nil, c.streamError(err)
	}
	c.waited += time.Since(began)
	c.received += len(payload)
	if c.received >= wire.ChunkSize {
		c.waited, c.received = 0, 0
	}
	// A deadline does not stop a read that never has to wait.
	if c.waited > replyTimeout && !c.noTimeout.Load() {
		return 0, nil, c.streamError(errors.New("it answered too slowly"))
	}
	if kind == wire.KindFailure {
		var failure wire.Error
		aborted := context.Cause(c.ctx)
		err := c.decode(payload, &failure)
		if aborted != nil {
			return 0, nil, aborted // the guest's failure only reports our own abort
		}
		if err != nil {
			return 0, nil, err
		}
		return 0, nil, sanitizeFailure(failure)
	}
	return kind, payload, nil
}

// finish hands each frame to onFrame until the result arrives.
func (c *call) finish(result any, onFrame func(wire.Kind, []byte) error) error {
	for {
		kind, payload, err := c.receive()
		switch {
		case err != nil:
			return err
		case kind == wire.KindResult && result == nil:
			return nil
		case kind == wire.KindResult:
			return c.decode(payload, result)
		case onFrame == nil:
			return c.unexpected(kind)
		}
		if err := onFrame(kind, payload); err != nil {
			return err
		}
	}
}

func (c *call) decode(payload []byte, value any) error {
	if err := json.Unmarshal(payload, value); err != nil {
		return c.client.abandon(err)
	}
	return nil
}

func (c *call) unexpected(kind wire.Kind) error {
	return c.client.abandon(fmt.Errorf("unexpected frame of kind %d", kind))
}

// streamError returns the context's error if that ended the call. Any other failure of a stream ends the
// client.
func (c *call) streamError(err error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	return c.client.abandon(err)
}

// abandon closes the connection to a guest that has died or broken the protocol, and returns ErrGone with the
// cause.
func (c *Client) abandon(cause error) error {
	wasClosed := c.session.IsClosed()
	_ = c.session.Close()
	c.diagnosis.Do(func() { c.ranOutOfMemory = c.diagnose != nil && c.diagnose() })
	if c.ranOutOfMemory {
		return ErrOutOfMemory
	}
	if wasClosed {
		return ErrGone
	}
	return fmt.Errorf("%w: %s", ErrGone, cause.Error())
}

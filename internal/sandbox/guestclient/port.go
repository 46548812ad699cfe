package guestclient

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// lingerTimeout is how long what was written may take to leave once its connection is closed.
const lingerTimeout = 5 * time.Second

// Dial connects to a port on the sandbox's loopback. The connection ends with
// ctx, or when the program stops sending. Its reads give io.EOF only if the
// program closed it in good order.
func (c *Client) Dial(ctx context.Context, port int) (net.Conn, error) {
	call, err := c.open(ctx, wire.Request{Method: wire.Dial, Target: &wire.Target{Port: port}})
	if err != nil {
		return nil, err
	}
	kind, _, err := call.receive()
	if err == nil && kind != wire.KindItem {
		err = call.unexpected(kind)
	}
	if err != nil {
		call.close()
		return nil, err
	}
	_ = call.conn.SetReadDeadline(time.Time{})

	// A pipe stands between, since a deadline that passed in the middle of a frame would spoil the stream.
	near, far := net.Pipe()
	conn := &portConn{Conn: near, call: call, sent: call.upload(far, call.abort)}
	context.AfterFunc(call.ctx, func() { _ = far.Close() })
	go func() {
		defer call.close()
		_, err := io.Copy(far, call.Reader())
		conn.cleanEOF.Store(err == nil)
		if errors.Is(err, io.ErrClosedPipe) {
			conn.awaitSent()
		}
	}()
	return conn, nil
}

var errTruncated = errors.New("the connection was cut off")

type portConn struct {
	net.Conn
	call *call
	// sent is closed once all that was written has left.
	sent <-chan struct{}
	// cleanEOF is set once all that the program sent has been read.
	cleanEOF atomic.Bool
}

func (c *portConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) && !c.cleanEOF.Load() {
		err = errTruncated
	}
	return n, err
}

func (c *portConn) Close() error {
	go func() {
		c.awaitSent()
		c.call.close()
	}()
	return c.Conn.Close()
}

func (c *portConn) awaitSent() {
	select {
	case <-c.sent:
	case <-time.After(lingerTimeout):
	}
}

package egress

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// orphanedReadTimeout is how long a server may stay silent once its client has stopped sending. That client
// has almost surely gone, and its request still takes one of the space's connections.
const orphanedReadTimeout = 5 * time.Second

// A disconnectWatcher wraps a client's stream, and notices its end while the proxy is waiting for the server,
// by reading one byte ahead. Its methods must not run at once.
type disconnectWatcher struct {
	in    io.Reader
	ended context.Context
	end   context.CancelFunc
	// peeked brings the one byte, or none, that watch reads.
	peeked chan []byte
}

// newDisconnectWatcher takes a reader that repeats its error.
func newDisconnectWatcher(in io.Reader) *disconnectWatcher {
	l := &disconnectWatcher{in: in}
	l.ended, l.end = context.WithCancel(context.Background())
	return l
}

func (l *disconnectWatcher) watch() {
	if l.peeked != nil {
		return
	}
	early := make(chan []byte, 1)
	l.peeked = early
	go func() {
		first := make([]byte, 1)
		n, err := l.in.Read(first)
		if err != nil {
			l.end()
		}
		early <- first[:n]
	}()
}

func (l *disconnectWatcher) Read(p []byte) (int, error) {
	if l.peeked != nil && len(p) > 0 {
		first := <-l.peeked
		l.peeked = nil
		if len(first) > 0 {
			return copy(p, first), nil
		}
	}
	return l.in.Read(p)
}

// A serverConn is a connection to a server, whose reads time out after orphanedReadTimeout once the client has
// gone.
type serverConn struct {
	net.Conn

	mu           sync.Mutex
	lost, tunnel bool
}

func (c *serverConn) clientGone() { c.update(func() { c.lost = true }) }

// becomeTunnel leaves it to the server to act on the client's end, which a splice passes on.
func (c *serverConn) becomeTunnel() { c.update(func() { c.tunnel = true }) }

func (c *serverConn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	switch {
	case c.lost && c.tunnel:
		_ = c.SetReadDeadline(time.Time{})
	case c.lost:
		_ = c.SetReadDeadline(time.Now().Add(orphanedReadTimeout))
	}
}

func (c *serverConn) Read(p []byte) (int, error) {
	c.update(func() {})
	return c.Conn.Read(p)
}

func (c *serverConn) CloseWrite() error { return wire.CloseWrite(c.Conn) }

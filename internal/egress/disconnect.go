package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// leftPatience is how long a server may stay silent once its client has stopped
// sending. That client has all but surely left, and still holds one of the space's connections.
const leftPatience = 5 * time.Second

// A lookout reads from a client, and notices its end while nobody else is reading.
// Its methods must not run at once.
type lookout struct {
	in    io.Reader
	ended context.Context
	end   context.CancelFunc
	// early brings the one byte, or none, that watch reads.
	early chan []byte
}

// newLookout takes a reader that repeats its error.
func newLookout(in io.Reader) *lookout {
	l := &lookout{in: in}
	l.ended, l.end = context.WithCancel(context.Background())
	return l
}

func (l *lookout) watch() {
	if l.early != nil {
		return
	}
	early := make(chan []byte, 1)
	l.early = early
	go func() {
		first := make([]byte, 1)
		n, err := l.in.Read(first)
		if err != nil {
			l.end()
		}
		early <- first[:n]
	}()
}

func (l *lookout) Read(p []byte) (int, error) {
	if l.early != nil && len(p) > 0 {
		first := <-l.early
		if l.early = nil; len(first) > 0 {
			return copy(p, first), nil
		}
	}
	return l.in.Read(p)
}

// An attendedConn leads to a server, and waits for it only briefly once the client is lost.
type attendedConn struct {
	net.Conn

	mu           sync.Mutex
	lost, tunnel bool
}

func (c *attendedConn) loseClient() { c.update(func() { c.lost = true }) }

// becomeTunnel leaves it to the server to act on the client's end, which a splice passes on.
func (c *attendedConn) becomeTunnel() { c.update(func() { c.tunnel = true }) }

func (c *attendedConn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch change(); {
	case c.lost && c.tunnel:
		_ = c.SetReadDeadline(time.Time{})
	case c.lost:
		_ = c.SetReadDeadline(time.Now().Add(leftPatience))
	}
}

func (c *attendedConn) Read(p []byte) (int, error) {
	c.update(func() {})
	return c.Conn.Read(p)
}

func (c *attendedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

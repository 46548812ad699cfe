package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// spareConnLifetime is short, since servers close a connection that stays silent.
const spareConnLifetime = 5 * time.Second

// A spareConn holds one connection until it is taken, and closes it if that takes too long.
type spareConn struct {
	mu     sync.Mutex
	conn   net.Conn
	expiry *time.Timer
}

func (s *spareConn) put(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn, s.expiry = conn, time.AfterFunc(spareConnLifetime, s.close)
}

// take returns nil if there is none.
func (s *spareConn) take() (conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn, s.conn = s.conn, nil; conn != nil {
		s.expiry.Stop()
	}
	return conn
}

func (s *spareConn) close() {
	if conn := s.take(); conn != nil {
		_ = conn.Close()
	}
}

// A lookahead waits in the background for a reader's first bytes, and consumes none.
type lookahead struct {
	buffered *bufio.Reader
	// ready is closed when the first read has returned. first and err are its result.
	ready chan struct{}
	first []byte
	err   error
}

func newLookahead(in io.Reader) *lookahead {
	l := &lookahead{buffered: bufio.NewReaderSize(in, copyBufferSize), ready: make(chan struct{})}
	go func() {
		defer close(l.ready)
		if _, l.err = l.buffered.Peek(1); l.err == nil {
			l.first, _ = l.buffered.Peek(l.buffered.Buffered())
		}
	}()
	return l
}

func (l *lookahead) Read(p []byte) (int, error) {
	<-l.ready
	if l.err != nil {
		return 0, l.err
	}
	return l.buffered.Read(p)
}

// A lookaheadConn reads through a lookahead.
type lookaheadConn struct {
	net.Conn
	ahead *lookahead
}

func (c *lookaheadConn) Read(p []byte) (int, error) { return c.ahead.Read(p) }
func (c *lookaheadConn) CloseWrite() error          { return wire.CloseWrite(c.Conn) }

// closeWith returns a connection that is closed when ctx ends, unless it has been by then.
func closeWith(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// A singleListener accepts one connection, and then fails.
type singleListener struct {
	conn    net.Conn
	address net.Addr
}

func (l *singleListener) Accept() (conn net.Conn, err error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *singleListener) Addr() net.Addr { return l.address }
func (*singleListener) Close() error     { return nil }

// copyBuffers is the httputil.BufferPool of all interceptors.
var copyBuffers = bufferPool{sync.Pool{New: func() any { return new([copyBufferSize]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte    { return b.pool.Get().(*[copyBufferSize]byte)[:] }
func (b *bufferPool) Put(buf []byte) { b.pool.Put((*[copyBufferSize]byte)(buf)) }

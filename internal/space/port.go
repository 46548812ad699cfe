package space

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// portWaitTimeout is how long a connection waits while its space has all that it
// may. A page that asks for hundreds of modules at once must still load.
const portWaitTimeout = 10 * time.Second

// maxPortWaiters bounds the connections that wait so. A preview's have no key whose limits would.
const maxPortWaiters = 1024

// A PortConn is a connection to a program in a space. It keeps the space from
// idle sleep and a sliding expiry, but holds up neither a pause nor the service's Close.
type PortConn struct {
	net.Conn
	// SpaceLife ends when the space does or the service closes.
	SpaceLife context.Context
	space     *space
	release   func()
}

// Write wakes a frozen space, whose connections stay open.
func (c *PortConn) Write(data []byte) (int, error) {
	if err := c.space.wakeIfFrozen(c.SpaceLife); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

// Close may be repeated.
func (c *PortConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// Ports are those on the loopback of one space.
type Ports struct {
	space  *space
	caller Caller
}

// Dial connects to a port. The connection ends with ctx, and must be closed all the same.
func (p Ports) Dial(ctx context.Context, port int) (*PortConn, error) {
	if err := (protocol.PreviewOptions{Port: port}).Validate(); err != nil {
		return nil, err
	}
	sp := p.space
	done, err := sp.admit()
	if err != nil {
		return nil, err
	}
	done()
	if err := sp.ports.acquire(ctx, sp.life); err != nil {
		return nil, err
	}
	conn, err := sp.dial(ctx, port)
	if err != nil {
		sp.ports.release()
		return nil, err
	}
	return &PortConn{Conn: conn, SpaceLife: sp.life, space: sp, release: sync.OnceFunc(func() {
		sp.resetIdle()
		sp.resetLifetime()
		sp.ports.release()
	})}, nil
}

// portSlots is a semaphore for the connections to a space's ports.
type portSlots struct {
	open    chan struct{}
	waiters atomic.Int32
}

func (s *portSlots) inUse() bool { return len(s.open) > 0 }
func (s *portSlots) release()    { <-s.open }

func (s *portSlots) acquire(ctx, life context.Context) error {
	defer s.waiters.Add(-1)
	if s.waiters.Add(1) <= maxPortWaiters {
		select {
		case s.open <- struct{}{}:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-life.Done():
			return context.Cause(life)
		case <-time.After(portWaitTimeout):
		}
	}
	return protocol.Errorf(protocol.CodeAtCapacity,
		"the space has its limit of %d connections to its ports open; close some", wire.MaxDials)
}

func (sp *space) dial(ctx context.Context, port int) (net.Conn, error) {
	client, err := sp.guest(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(ctx, port)
	if wire.HasReason(err, wire.NotListening) {
		return nil, protocol.Errorf(protocol.CodePortNotListening,
			"nothing listens on port %d in the space; "+
				"start a server there on 127.0.0.1, ::1 or 0.0.0.0, or wait until it is up", port)
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return nil, protocol.Errorf(protocol.CodeBadGateway,
			"cannot reach port %d in the space: %.300s", port, refusal.Message)
	}
	return conn, sp.explain(err)
}

package space

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// portPatience is how long a connection waits while its space has all that it
// may. A page that asks for hundreds of modules at once must still load.
const portPatience = 10 * time.Second

// maxPortWaiters bounds the connections that wait so. A preview's have no key whose limits would.
const maxPortWaiters = 1024

// A PortConn is a connection to a program in a space. It keeps the space from
// idle sleep and a sliding expiry, but holds up neither a pause nor the service's Close.
type PortConn struct {
	net.Conn
	// SpaceLife ends when the space does or the service closes.
	SpaceLife context.Context
	release   func()
}

// Close may be repeated.
func (c *PortConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// DialPort connects to a port on the loopback of the caller's space. The
// connection ends with ctx, and must be closed all the same.
func (s *Service) DialPort(ctx context.Context, caller Caller, id string, port int) (*PortConn, error) {
	if err := (protocol.PreviewOptions{Port: port}).Validate(); err != nil {
		return nil, err
	}
	if err := s.begin(); err != nil {
		return nil, err
	}
	s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	if err := sp.awaitPortSlot(ctx); err != nil {
		return nil, err
	}
	conn, err := sp.dial(ctx, port)
	if err != nil {
		<-sp.portSlots
		return nil, err
	}
	return &PortConn{Conn: conn, SpaceLife: sp.life, release: sync.OnceFunc(func() {
		sp.touch()
		sp.noteUse()
		<-sp.portSlots
	})}, nil
}

func (sp *space) awaitPortSlot(ctx context.Context) error {
	defer sp.portWaiters.Add(-1)
	if sp.portWaiters.Add(1) <= maxPortWaiters {
		select {
		case sp.portSlots <- struct{}{}:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-sp.life.Done():
			return context.Cause(sp.life)
		case <-time.After(portPatience):
		}
	}
	return protocol.Errorf(protocol.CodeAtCapacity, "the space has its limit of %d connections to its ports open; close some", wire.MaxDials)
}

func (sp *space) dial(ctx context.Context, port int) (net.Conn, error) {
	client, err := sp.guest(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := client.Dial(ctx, port)
	if declinedFor(err, wire.NotListening) {
		return nil, protocol.Errorf(protocol.CodePortNotListening,
			"nothing listens on port %d in the space; start a server there on 127.0.0.1, ::1 or 0.0.0.0, or wait until it is up", port)
	}
	if declined, ok := errors.AsType[*wire.Error](err); ok {
		return nil, protocol.Errorf(protocol.CodeBadGateway, "cannot reach port %d in the space: %.300s", port, declined.Message)
	}
	return conn, sp.explain(err)
}

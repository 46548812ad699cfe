package space

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// portPatience is how long a connection waits while its space has all that it
// may. A page that asks for hundreds of modules at once must still load.
const portPatience = 10 * time.Second

// A PortConn is a connection to a program in a space. It keeps the space from
// idle sleep, but holds up neither a pause nor the service's Close.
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
	select {
	case sp.portSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-sp.life.Done():
		return nil, context.Cause(sp.life)
	case <-time.After(portPatience):
		return nil, protocol.Errorf(protocol.CodeAtCapacity, "the space has its limit of %d connections to its ports open; close some", wire.MaxDials)
	}
	conn, err := sp.dial(ctx, port)
	if err != nil {
		<-sp.portSlots
		return nil, err
	}
	return &PortConn{Conn: conn, SpaceLife: sp.life, release: sync.OnceFunc(func() {
		sp.touch()
		<-sp.portSlots
	})}, nil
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

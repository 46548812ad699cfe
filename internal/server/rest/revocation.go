package rest

import (
	"context"
	"net"
	"time"

	"github.com/agent-spaces/spaces/internal/space/auth"
)

// revocationGrace is how long a revoked key's call has to end and say why, before its client is cut off.
const revocationGrace = time.Second

type connKey struct{}

// ConnContext is for the handler's http.Server, so that a revoked key's connections can be closed.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// adminKeyRevoked can be true only if AdminKey is a key from the store.
func (s *server) adminKeyRevoked() bool { return s.Service.Keys().Context(AdminKeyID).Err() != nil }

// A keyWatch ends a call when its key is revoked.
type keyWatch struct {
	key context.Context
	// stop returns once nothing will touch the call's connection.
	stop func()
	// cancel is set if the call's contexts end with key.
	cancel context.CancelFunc
}

// closeOnRevocation closes a call's connection if the call is still unanswered revocationGrace after its key is
// revoked. Cancelling the context is not enough: it stops neither a blocked read or write, nor work that must
// finish, such as the interruption of a cell.
func (s *server) closeOnRevocation(c *call) {
	key := s.Service.Keys().Context(c.caller.KeyID)
	// The server speaks only HTTP/1, so it carries no other call.
	conn, _ := c.request.Context().Value(connKey{}).(net.Conn)
	answered, done := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(key, func() {
		defer close(done)
		select {
		case <-answered:
		case <-time.After(revocationGrace):
			if conn != nil {
				_ = conn.Close()
			}
		}
	})
	c.watch = &keyWatch{key: key, stop: func() {
		if !stop() {
			close(answered)
			<-done
		}
	}}
}

// cancelOnRevocation cancels a call's contexts when its key is revoked. A replica that forwards the call leaves
// that to the one which does the work, so that the client gets the reason.
func (s *server) cancelOnRevocation(c *call) {
	if c.watch == nil {
		return
	}
	ctx, cancel := s.Service.Keys().UntilRevoked(c.request.Context(), c.caller.KeyID)
	c.request, c.watch.cancel = c.request.WithContext(ctx), cancel
	if c.ctx.Done() == nil {
		c.ctx = c.watch.key // it still outlasts its connection
	} else {
		c.ctx = ctx
	}
}

// sendUnlessRevoked is send, but a revoked key gets only the reason why its call has ended.
func (c *call) sendUnlessRevoked(result reply) {
	if watch := c.watch; watch != nil {
		defer watch.stop()
		if watch.cancel != nil {
			defer watch.cancel()
		}
		if watch.key.Err() != nil {
			result = c.replyTo(nil, auth.ErrRevoked)
		}
	}
	c.send(result)
}

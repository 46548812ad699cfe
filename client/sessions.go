package client

import (
	"context"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// ExecInSession is Exec in the lasting shell of that name, which keeps its directory, variables and functions.
func (c *Client) ExecInSession(ctx context.Context, spaceID, session, command string) (protocol.Event, error) {
	return c.runOne(ctx, spaceID, protocol.Operation{Type: protocol.OpShell, Command: command, Session: session})
}

// ListSessions returns the sessions that shell operations have started in a space.
func (c *Client) ListSessions(ctx context.Context, spaceID string) ([]protocol.Session, error) {
	return call[[]protocol.Session](ctx, c, request{method: http.MethodGet, path: spacePath(spaceID) + "/sessions"})
}

// StopSession ends a session, with all that its commands started.
func (c *Client) StopSession(ctx context.Context, spaceID, name string) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodDelete, path: spacePath(spaceID) + "/sessions" + segment(name), once: true,
	})
	return err
}

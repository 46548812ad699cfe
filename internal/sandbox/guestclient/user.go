package guestclient

import (
	"context"
	"path"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Home returns a user's home directory, or that of the space's own user for an empty name.
func (c *Client) Home(ctx context.Context, user string) (string, error) {
	var home string
	err := c.roundTrip(ctx, wire.Request{Method: wire.FindHome, Command: &wire.Command{User: user}}, &home)
	return path.Join("/", home), err
}

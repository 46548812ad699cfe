package guestclient

import (
	"context"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Resize changes the size of machine that programs are shown. It changes no limit.
func (c *Client) Resize(ctx context.Context, size wire.Machine) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.Resize, Machine: &size}, nil)
}

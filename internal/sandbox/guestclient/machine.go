package guestclient

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

const resizeTimeout = 10 * time.Second

// Resize changes the size of machine that programs are shown. It reports no failure: the new limits hold
// already, and must be recorded even if the caller has left or the guest does not answer.
func (c *Client) Resize(ctx context.Context, size wire.Machine) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resizeTimeout)
	defer cancel()
	_ = c.roundTrip(ctx, wire.Request{Method: wire.Resize, Machine: &size}, nil)
}

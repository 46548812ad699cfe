package guestclient

import (
	"context"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Freeze keeps the workload's processes stopped while action runs. The guest also resumes them if the call's
// stream closes.
func (c *Client) Freeze(ctx context.Context, action func() error) error {
	call, err := c.open(ctx, wire.Request{Method: wire.Freeze})
	if err != nil {
		return err
	}
	defer call.close()
	if kind, _, err := call.receive(); err != nil {
		return err
	} else if kind != wire.KindItem {
		return call.unexpected(kind)
	}
	if err := action(); err != nil {
		return err
	}
	if err := call.Send(wire.KindEnd, nil); err != nil {
		return call.streamError(err)
	}
	return call.finish(nil, nil)
}

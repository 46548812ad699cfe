package guestclient

import (
	"context"

	"github.com/agent-spaces/spaces/internal/wire"
)

// InstallTrust has the programs that start from now on trust an authority, beside the image's roots.
func (c *Client) InstallTrust(ctx context.Context, trust wire.Trust) (imageLacksRoots bool, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.InstallTrust, Trust: &trust}, &imageLacksRoots)
	return imageLacksRoots, err
}

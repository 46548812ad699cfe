package client

import (
	"context"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// ListKernels returns the kernels that code operations have started in a space.
func (c *Client) ListKernels(ctx context.Context, spaceID string) ([]protocol.Kernel, error) {
	return call[[]protocol.Kernel](ctx, c, request{method: http.MethodGet, path: spacePath(spaceID) + "/kernels"})
}

// StopKernel ends the kernels of the named context, with all that they started.
func (c *Client) StopKernel(ctx context.Context, spaceID, name string) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodDelete, path: spacePath(spaceID) + "/kernels" + segment(name), once: true,
	})
	return err
}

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

// ForkKernel copies the Python kernel of one context, with all its variables, into a new context.
func (c *Client) ForkKernel(ctx context.Context, spaceID, from, to string) (protocol.Kernel, error) {
	return call[protocol.Kernel](ctx, c, request{
		method: http.MethodPost, path: spacePath(spaceID) + "/kernels" + segment(from) + "/fork",
		payload: protocol.KernelForkOptions{Context: to},
	})
}

// StopKernel ends the kernels of the named context, with all that they started.
func (c *Client) StopKernel(ctx context.Context, spaceID, name string) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodDelete, path: spacePath(spaceID) + "/kernels" + segment(name), once: true,
	})
	return err
}

package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// ListImages yields the key's snapshots, newest first, and then the server's
// images. An error ends the sequence.
func (c *Client) ListImages(ctx context.Context) iter.Seq2[protocol.Image, error] {
	return list(ctx, c, "/images", nil, func(image protocol.Image) string { return image.KeyID + " " + image.Name })
}

// RemoveImage deletes one of the key's snapshots or, for an admin, an image.
func (c *Client) RemoveImage(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: "/images" + segment(name), once: true})
	return err
}

// SnapshotSpace saves a space's files under a name that can then be given as an image.
func (c *Client) SnapshotSpace(ctx context.Context, id, name string) (protocol.Image, error) {
	return call[protocol.Image](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/snapshots", payload: protocol.SnapshotOptions{Name: name},
	})
}

// ForkSpace makes a space with another's files and settings, but none of its processes.
func (c *Client) ForkSpace(ctx context.Context, id string, options protocol.ForkOptions) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/fork", payload: options,
	})
}

// PauseSpace ends a space's processes and frees its memory. Its next use wakes it.
func (c *Client) PauseSpace(ctx context.Context, id string) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{method: http.MethodPost, path: spacePath(id) + "/pause"})
}

// FreezeSpace is a pause that keeps the space's processes, with their memory. They go on at its next use.
func (c *Client) FreezeSpace(ctx context.Context, id string) (protocol.Space, error) {
	return call[protocol.Space](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/pause", payload: protocol.PauseOptions{KeepProcesses: true},
	})
}

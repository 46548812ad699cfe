package client

import (
	"context"
	"io"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// A Watch follows the changes in a directory.
type Watch struct {
	body io.ReadCloser
	path string
}

// WatchFiles returns once every later change in a directory will be seen; with recursive, at every depth.
// The watch lasts until ctx ends. The caller closes it.
func (c *Client) WatchFiles(ctx context.Context, spaceID, path string, recursive bool) (*Watch, error) {
	r := c.fileRequest(http.MethodGet, spaceID, "watch", path, recursive)
	r.accept = "text/event-stream"
	response, err := c.open(ctx, r) //nolint:bodyclose // Close does
	if err != nil {
		return nil, err
	}
	return &Watch{response.Body, path}, nil
}

// Follow hands receive each change. It returns nil after the one that deletes or moves the directory itself.
// Any error ends the watch, and changes are then missed until another begins.
func (w *Watch) Follow(receive func(protocol.FileChange) error) error {
	defer w.Close()
	var last protocol.FileChange
	err := readStream(w.body, "the changes in "+w.path, "end", &last, func(name string, data []byte) error {
		if name != "change" {
			return nil
		}
		return deliver(data, receive)
	})
	if err != nil {
		return err
	}
	return receive(last)
}

// Close ends the watch.
func (w *Watch) Close() error { return w.body.Close() }

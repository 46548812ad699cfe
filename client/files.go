package client

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	mediaBytes = "application/octet-stream"
	mediaTar   = "application/x-tar"
)

// A path in a space is relative to /workspace, or lies under /workspace, /tmp
// or the home directory (~/). An empty one is the workspace.
func filePath(spaceID, path string) string {
	return spacePath(spaceID) + "/files" + segment(cmp.Or(path, "."))
}

func recursion(recursive bool) url.Values {
	if !recursive {
		return nil
	}
	return url.Values{"recursive": {"true"}}
}

// ReadFile streams a file's bytes. The caller closes the reader.
func (c *Client) ReadFile(ctx context.Context, spaceID, path string) (io.ReadCloser, error) {
	return c.download(ctx, spaceID, path, mediaBytes)
}

// WriteFile stores content at path, all or nothing, in place of any file
// there. It makes parent directories, and does not close content.
func (c *Client) WriteFile(ctx context.Context, spaceID, path string, content io.Reader) error {
	return c.upload(ctx, spaceID, path, mediaBytes, content)
}

// ReadTar streams what a directory holds as a tar archive. The caller closes
// the reader. Code in the space chose its names and links, so unpack it with
// care, as os.Root allows.
//
// If the policy or their permissions keep entries back, the reader gives the
// rest, and then a *protocol.Error in place of io.EOF. Its Details count them in
// "omitted", and name them in "paths". Close then returns that error too.
func (c *Client) ReadTar(ctx context.Context, spaceID, path string) (io.ReadCloser, error) {
	body, err := c.download(ctx, spaceID, path, mediaTar)
	if err != nil {
		return nil, err
	}
	return newArchiveReader(body), nil
}

// WriteTar unpacks a tar archive into the directory at path, which it makes if
// need be. It does not close archive. If the policy refuses some entries, the
// rest are written, and the POLICY_DENIED has Details as for ReadTar.
func (c *Client) WriteTar(ctx context.Context, spaceID, path string, archive io.Reader) error {
	return c.upload(ctx, spaceID, path, mediaTar, archive)
}

// ListFiles returns what a directory holds; with recursive, at every depth.
func (c *Client) ListFiles(ctx context.Context, spaceID, path string, recursive bool) ([]protocol.FileEntry, error) {
	directory, err := call[protocol.Directory](ctx, c, request{
		method: http.MethodGet, path: filePath(spaceID, path), query: recursion(recursive),
	})
	if err == nil && directory.Files == nil {
		err = protocol.Errorf(protocol.CodeValidation, "%s is not a directory", path)
	}
	return directory.Files, err
}

// DeleteFile removes a file, a link or an empty directory; with recursive, any directory.
func (c *Client) DeleteFile(ctx context.Context, spaceID, path string, recursive bool) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodDelete, path: filePath(spaceID, path), query: recursion(recursive), once: true,
	})
	return err
}

func (c *Client) upload(ctx context.Context, spaceID, path, mediaType string, content io.Reader) error {
	if _, closes := content.(io.Closer); closes {
		content = io.NopCloser(content) // net/http closes what it sends
	}
	r := request{method: http.MethodPut, path: filePath(spaceID, path), contentType: mediaType, once: true}
	again := rereader(content)
	if again == nil {
		r.body = content
	}
	tried := false
	_, err := withRetries(ctx, c, r, func(r request) (envelope[struct{}], error) {
		r.body = content
		if tried {
			r.body = again()
		}
		tried = true
		return exchangeOnce[struct{}](ctx, c, r)
	})
	return err
}

// rereader returns a source of readers that give what content has left now, or nil if that is not in memory.
func rereader(content io.Reader) func() io.Reader {
	switch unread := content.(type) {
	case *bytes.Buffer:
		return copiesOf(*unread)
	case *bytes.Reader:
		return copiesOf(*unread)
	case *strings.Reader:
		return copiesOf(*unread)
	}
	return nil
}

func copiesOf[T any, Reader interface {
	*T
	io.Reader
}](reader T) func() io.Reader {
	return func() io.Reader { return Reader(new(reader)) }
}

func (c *Client) download(ctx context.Context, spaceID, path, mediaType string) (io.ReadCloser, error) {
	response, err := c.open(ctx, request{method: http.MethodGet, path: filePath(spaceID, path), accept: mediaType})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// open is send for an answer that must be of the type that r accepts.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	response, err := withRetries(ctx, c, r, func(r request) (*http.Response, error) { return c.send(ctx, r) })
	if err != nil {
		return nil, err
	}
	if got, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); got != r.accept {
		defer response.Body.Close()
		return nil, c.unexpectedResponse(response)
	}
	return response, nil
}

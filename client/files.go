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

// FilesAs returns a client whose file calls act as a user. Any but the space's own needs a space with Sudo.
func (c *Client) FilesAs(user protocol.User) *Client {
	other := *c
	other.fileUser = user
	return &other
}

// fileRequest is for a path in a space, which is absolute, relative to its workdir, or under the home directory (~/).
// An empty one is the workdir.
func (c *Client) fileRequest(method, spaceID, route, path string, recursive bool) request {
	query := c.fileQuery()
	if recursive {
		query.Set("recursive", "true")
	}
	return request{method: method, path: spacePath(spaceID) + "/" + route + segment(cmp.Or(path, ".")), query: query}
}

func (c *Client) fileQuery() url.Values {
	if c.fileUser == "" {
		return url.Values{}
	}
	return url.Values{"user": {string(c.fileUser)}}
}

// StatFile describes what a path leads to.
func (c *Client) StatFile(ctx context.Context, spaceID, path string) (protocol.FileStat, error) {
	return call[protocol.FileStat](ctx, c, c.fileRequest(http.MethodGet, spaceID, "stat", path, false))
}

// MakeDirectory makes a directory and its parents, and reports whether it was missing.
func (c *Client) MakeDirectory(ctx context.Context, spaceID, path string) (created bool, err error) {
	r := c.fileRequest(http.MethodPut, spaceID, "directories", path, false)
	made, err := call[protocol.MadeDirectory](ctx, c, r)
	return made.Created, err
}

// MoveFile gives a file, a link or a directory another path, and makes the directories on the way there.
func (c *Client) MoveFile(ctx context.Context, spaceID string, move protocol.Move) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodPost, path: spacePath(spaceID) + "/move", query: c.fileQuery(), payload: move,
	})
	return err
}

// SearchFiles finds files by name, or lines in them.
func (c *Client) SearchFiles(ctx context.Context, id string, query protocol.Search) (protocol.SearchResult, error) {
	return call[protocol.SearchResult](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/search", query: c.fileQuery(), payload: query,
	})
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
// care, as DownloadDir does.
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
	directory, err := call[protocol.Directory](ctx, c, c.fileRequest(http.MethodGet, spaceID, "files", path, recursive))
	if err == nil && directory.Files == nil {
		err = protocol.Errorf(protocol.CodeValidation, "%s is not a directory", path)
	}
	return directory.Files, err
}

// DeleteFile removes a file, a link or an empty directory; with recursive, any directory.
func (c *Client) DeleteFile(ctx context.Context, spaceID, path string, recursive bool) error {
	r := c.fileRequest(http.MethodDelete, spaceID, "files", path, recursive)
	r.once = true
	_, err := call[struct{}](ctx, c, r)
	return err
}

func (c *Client) upload(ctx context.Context, spaceID, path, mediaType string, content io.Reader) error {
	if _, closes := content.(io.Closer); closes {
		content = io.NopCloser(content) // net/http closes what it sends
	}
	r := c.fileRequest(http.MethodPut, spaceID, "files", path, false)
	r.contentType, r.once = mediaType, true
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
	r := c.fileRequest(http.MethodGet, spaceID, "files", path, false)
	r.accept = mediaType
	response, err := c.open(ctx, r)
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

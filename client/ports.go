package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/agent-spaces/spaces/protocol"
)

// CreatePreview returns a URL at which a browser reaches a port of a space, with no API key.
func (c *Client) CreatePreview(
	ctx context.Context, id string, options protocol.PreviewOptions,
) (protocol.Preview, error) {
	return call[protocol.Preview](ctx, c, request{
		method: http.MethodPost, path: spacePath(id) + "/previews", payload: options,
	})
}

// OpenDesktop starts a browser and an editor in a space, unless they run, and returns new links to them.
func (c *Client) OpenDesktop(ctx context.Context, id string) (protocol.Desktop, error) {
	return call[protocol.Desktop](ctx, c, request{method: http.MethodPost, path: spacePath(id) + "/desktop"})
}

// PortClient returns an HTTP client that sends every request to one port of a
// space, whatever host its URL names. It follows no redirect. A refusal by the
// server, such as PORT_NOT_LISTENING, is a response like the program's own.
func (c *Client) PortClient(id string, port int) *http.Client {
	return &http.Client{
		Transport:     portTransport{c, fmt.Sprintf("%s/v1%s/ports/%d", c.baseURL, spacePath(id), port)},
		CheckRedirect: c.http.CheckRedirect,
	}
}

type portTransport struct {
	client *Client
	root   string
}

func (t portTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	address, err := url.Parse(t.root + r.URL.RequestURI())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL, r.Host = address, ""
	r.Header.Set("Authorization", "Bearer "+t.client.apiKey)
	return t.client.http.Do(r)
}

package client

import (
	"context"
	"net/http"
)

// CreateSignInLink returns a URL that signs one browser in to the server's web
// console, within ten minutes, with the rights of the client's key.
func (c *Client) CreateSignInLink(ctx context.Context) (string, error) {
	made, err := call[struct{ Code string }](ctx, c, request{method: http.MethodPost, path: "/console/codes"})
	if err != nil {
		return "", err
	}
	return c.baseURL + "/#code=" + made.Code, nil
}

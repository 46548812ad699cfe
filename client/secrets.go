package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// PutSecret stores a secret, or replaces the one with that name. SpaceOptions.Secrets grants it to a space.
func (c *Client) PutSecret(ctx context.Context, name string, options protocol.SecretOptions) (protocol.Secret, error) {
	if err := protocol.CheckSecretName("name", name); err != nil {
		return protocol.Secret{}, err
	}
	if err := options.Validate(); err != nil { // encoding would silently change a value that is not UTF-8
		return protocol.Secret{}, err
	}
	return call[protocol.Secret](ctx, c, request{
		method: http.MethodPut, path: "/secrets" + segment(name), payload: options, once: true,
	})
}

// ListSecrets yields the key's secrets by name, without their values. An error ends the sequence.
func (c *Client) ListSecrets(ctx context.Context) iter.Seq2[protocol.Secret, error] {
	return list(ctx, c, "/secrets", nil, func(secret protocol.Secret) string { return secret.Name })
}

// DeleteSecret deletes one of the key's secrets. Spaces that were granted it lose it at once.
func (c *Client) DeleteSecret(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, request{method: http.MethodDelete, path: "/secrets" + segment(name), once: true})
	return err
}

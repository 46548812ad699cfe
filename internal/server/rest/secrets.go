package rest

import (
	"errors"
	"net/http"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type deletedSecret struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
}

func (s *server) secretRoutes() []route {
	return []route{{
		method: http.MethodPut, pattern: "/v1/secrets/{name}", handle: s.putSecret,
		name: "putSecret", summary: "Store a secret, or replace it",
		description: "It belongs to the key. Spaces that were granted it use the new value, hosts and header at once.",
		requestType: protocol.SecretOptions{}, responseTypes: []any{protocol.Secret{}},
	}, {
		method: http.MethodGet, pattern: "/v1/secrets", handle: s.listSecrets,
		name: "listSecrets", summary: "List the caller's secrets by name, without their values",
		query: pageParameters(), responseTypes: []any{[]protocol.Secret{}},
	}, {
		method: http.MethodDelete, pattern: "/v1/secrets/{name}", handle: s.deleteSecret, urgent: always,
		name: "deleteSecret", summary: "Delete a secret", description: "Spaces that were granted it lose it at once.",
		responseTypes: []any{deletedSecret{}},
	}}
}

func (s *server) putSecret(c *call) (any, error) {
	var options protocol.SecretOptions
	if err := c.decode(&options); err != nil {
		return nil, withoutQuotes(err)
	}
	return s.Service.Secrets().Put(c.ctx, c.caller, c.request.PathValue("name"), options)
}

// withoutQuotes rewrites the errors of decode that quote a part of the body.
// In JSON that was put together without escaping, any part may be a piece of the value.
func withoutQuotes(err error) error {
	refusal, ok := errors.AsType[*protocol.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Details["line"] != nil:
		place, _, _ := strings.Cut(refusal.Message, ":")
		message := place + "; check that the value is quoted and escaped"
		return &protocol.Error{Code: refusal.Code, Message: message, Details: refusal.Details}
	case strings.Contains(refusal.Message, "unknown field"):
		return protocol.Invalid("", "the body has an unknown field; expected one of: value, hosts, header")
	}
	return err
}

func (s *server) listSecrets(c *call) (any, error) {
	secrets, err := s.Service.Secrets().List(c.ctx, c.caller)
	page, hasMore := space.PageOf(secrets, c.page())
	c.hasMore = &hasMore
	return page, err
}

func (s *server) deleteSecret(c *call) (any, error) {
	name := c.request.PathValue("name")
	return deletedSecret{name, true}, s.Service.Secrets().Delete(c.ctx, c.caller, name)
}

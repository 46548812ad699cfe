package rest

import (
	"errors"
	"net/http"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/protocol"
)

type toolCallID struct {
	ID string `json:"id"`
}

func (s *server) capabilityRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/v1/capabilities", handle: s.listCapabilities,
		name: "listCapabilities", summary: "List the capabilities that the key sees, with their declarations",
		query: pageParameters(), responseTypes: []any{[]protocol.Capability{}},
	}, {
		method: http.MethodGet, pattern: "/v1/capabilities/{name}", handle: s.getCapability,
		name: "getCapability", summary: "Get a capability", responseTypes: []any{protocol.Capability{}},
	}, {
		method: http.MethodPost, pattern: "/v1/capabilities", handle: s.serveCapability, noIdempotency: true,
		name: "serveCapability", summary: "Offer tools whose calls the caller carries out",
		description: "The capability lasts while the stream is open. Its messages are `ready`, then each `call`, " +
			"`cancel` for a call that was given up, and a last `replaced` if the key offers the name again.",
		requestType: protocol.CapabilityOffer{}, produces: []string{mediaEvents},
		eventTypes: []any{protocol.Capability{}, protocol.ToolCall{}, toolCallID{}, protocol.Error{}},
	}, {
		method: http.MethodPost, pattern: "/v1/capabilities/{name}/calls/{call}",
		handle: s.answerCall, urgent: always, locate: s.locateOffer,
		name: "answerCall", summary: "Answer a call of an offered tool", description: "A call that has ended is 404.",
		requestType: protocol.ToolAnswer{}, responseTypes: []any{toolCallID{}},
	}}
}

func (s *server) listCapabilities(c *call) (any, error) {
	page, hasMore, err := s.Service.Capabilities(c.caller).List(c.ctx, c.page())
	c.hasMore = &hasMore
	return page, err
}

func (s *server) getCapability(c *call) (any, error) {
	found, err := s.Service.Capabilities(c.caller).Get(c.ctx, c.request.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

func (s *server) serveCapability(c *call) (any, error) {
	var offer protocol.CapabilityOffer
	if err := c.decode(&offer); err != nil {
		return nil, err
	}
	// Unlike other changes, an offer ends with its connection.
	err := s.Service.Capabilities(c.caller).Serve(c.request.Context(), offer, capability.Program{
		Ready: func(ready protocol.Capability) {
			c.beginStream()
			c.stream.send("ready", ready)
		},
		Call:   func(call protocol.ToolCall) { c.stream.send("call", call) },
		Cancel: func(id string) { c.stream.send("cancel", toolCallID{id}) },
	})
	if errors.Is(err, capability.ErrReplaced) {
		return replaced{}, nil
	}
	return nil, err
}

// replaced ends the stream of an offer.
type replaced struct{}

func (s *server) answerCall(c *call) (any, error) {
	var answer protocol.ToolAnswer
	if err := c.decode(&answer); err != nil {
		return nil, err
	}
	id := c.request.PathValue("call")
	return toolCallID{id}, s.Service.Capabilities(c.caller).Answer(c.request.PathValue("name"), id, answer)
}

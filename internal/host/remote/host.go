// Package remote is the host whose spaces run on a server, which it reaches through the Go client.
package remote

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/protocol"
)

// New returns the host of a client's server and key. note tells the user what is no part
// of a result, such as a clean-up that failed.
func New(api *client.Client, note func(format string, args ...any)) host.Host {
	return remoteHost{api, note}
}

type remoteHost struct {
	api  *client.Client
	note func(format string, args ...any)
}

// Create waits for the answer even if ctx ends, since the caller must learn what to destroy.
func (h remoteHost) Create(ctx context.Context, options protocol.SpaceOptions) (host.Space, error) {
	return h.handleOn(h.api.CreateSpace(context.WithoutCancel(ctx), options))
}

func (h remoteHost) Find(ctx context.Context, id string) (host.Space, error) {
	return h.handleOn(h.api.GetSpace(ctx, id))
}

func (h remoteHost) handleOn(info protocol.Space, err error) (host.Space, error) {
	if err != nil {
		return nil, err
	}
	return &remoteSpace{api: h.api, note: h.note, id: info.ID, info: info}, nil
}

func (h remoteHost) RunOnce(ctx context.Context, message protocol.OneShot) (protocol.Run, error) {
	return h.api.RunOnce(ctx, message)
}

func (h remoteHost) WouldHaveBrowser(ctx context.Context, options protocol.SpaceOptions) (bool, error) {
	return desktop.WouldHaveBrowser(ctx, h, options)
}

func (h remoteHost) Secrets(ctx context.Context) ([]protocol.Secret, error) {
	all := []protocol.Secret{}
	for secret, err := range h.api.ListSecrets(ctx) {
		if err != nil {
			return nil, err
		}
		all = append(all, secret)
	}
	return all, nil
}

func (h remoteHost) Capability(ctx context.Context, name string) (protocol.Capability, error) {
	return h.api.GetCapability(ctx, name)
}

func (h remoteHost) OfferCapability(
	ctx context.Context, offer protocol.CapabilityOffer, handle host.ToolHandler,
) (withdraw func(), _ error) {
	serve := func(_ context.Context, call protocol.ToolCall) (any, error) {
		answer := handle(call)
		if answer.Error != "" {
			return nil, errors.New(answer.Error)
		}
		return answer.Result, nil
	}
	var tools []client.Tool
	for _, tool := range offer.Tools {
		tools = append(tools, client.Tool{Tool: tool, Handle: serve})
	}
	served, err := h.api.ServeCapability(ctx, offer.Name, tools...)
	if err != nil {
		return nil, err
	}
	return served.Close, nil
}

package mcpserver

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// providerOf gives a client over HTTP the space that its URL names, or else a scratch space.
func (h *Handler) providerOf(identity Identity) SpaceProvider {
	service, caller := h.options.Service, identity.Caller
	spaces := local.New(service, caller)
	return SpaceProvider{
		Open: func(ctx context.Context) (lease Lease, err error) {
			var target host.Space
			lease.Existing = identity.SpaceID != ""
			if lease.Existing {
				target, err = spaces.Find(ctx, identity.SpaceID)
			} else {
				target, err = spaces.Create(ctx, protocol.SpaceOptions{})
				lease.Release = func() error { return target.Destroy(context.Background()) }
			}
			if err != nil {
				return Lease{}, h.hideInternal(err)
			}
			maxTimeout := time.Duration(target.Info().MaxTimeout) * time.Millisecond
			lease.Runner = tool.Runner{Space: target, MaxTimeout: maxTimeout}
			return lease, nil
		},
		Capabilities: func(ctx context.Context) (granted []protocol.Capability) {
			target, _ := service.Get(ctx, caller, identity.SpaceID) // a client's own space has none
			for _, name := range target.Capabilities {
				found, _ := service.Capabilities(caller).Get(ctx, name) // its program may have left
				granted = append(granted, found...)
			}
			return granted
		},
		Secrets: func(ctx context.Context) []tool.Secret {
			target, _ := service.Get(ctx, caller, identity.SpaceID) // likewise
			return tool.SecretsOf(target)
		},
		HasBrowser: func(ctx context.Context) (bool, error) {
			if identity.SpaceID == "" {
				return h.defaultHasBrowser(ctx, spaces)
			}
			target, err := spaces.Find(ctx, identity.SpaceID)
			if err != nil {
				return false, err
			}
			return desktop.HasBrowser(ctx, target)
		},
	}
}

// defaultHasBrowser caches the answer, since all clients' own spaces are alike.
func (h *Handler) defaultHasBrowser(ctx context.Context, spaces host.Host) (bool, error) {
	if known := h.browserByDefault.Load(); known != nil {
		return *known, nil
	}
	has, err := spaces.WouldHaveBrowser(ctx, protocol.SpaceOptions{})
	if err == nil {
		h.browserByDefault.Store(&has)
	}
	return has, err
}

// hideInternal logs an internal error, and returns one without its details.
func (h *Handler) hideInternal(err error) error {
	if _, public := errors.AsType[*protocol.Error](err); public || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	h.options.Logger.Error("cannot open a space for an MCP client", "error", err)
	return errors.New("the server failed; its log has the cause")
}

package mcpserver

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// providerOf gives a client over HTTP the space that its URL names, or else a scratch space.
func (h *Handler) providerOf(identity Identity) SpaceProvider {
	service, caller := h.options.Service, identity.Caller
	return SpaceProvider{
		Open: func(ctx context.Context) (lease Lease, err error) {
			var target protocol.Space
			lease.Existing = identity.SpaceID != ""
			if lease.Existing {
				target, err = service.Get(ctx, caller, identity.SpaceID)
			} else {
				var made space.Space
				made, err = service.Scratch(ctx, caller, protocol.SpaceOptions{})
				if err == nil {
					target = made.Info()
				}
				lease.Scratch, lease.Release = true, func() error {
					_, err := service.Destroy(context.Background(), caller, target.ID)
					return err
				}
			}
			lease.Runner = tool.Runner{
				Space:      tool.Local{Service: service, Caller: caller, ID: target.ID},
				MaxTimeout: time.Duration(target.MaxTimeout) * time.Millisecond,
			}
			return lease, h.hideInternal(err)
		},
		Capabilities: func(ctx context.Context) (granted []protocol.Capability) {
			target, _ := service.Get(ctx, caller, identity.SpaceID) // a client's own space has none
			for _, name := range target.Capabilities {
				found, _ := service.Capabilities(caller).Get(ctx, name) // its program may have left
				granted = append(granted, found...)
			}
			return granted
		},
		HasBrowser: func(ctx context.Context) (bool, error) {
			if identity.SpaceID == "" {
				return h.defaultHasBrowser(ctx, caller)
			}
			return desktop.HasBrowser(ctx, tool.Local{Service: service, Caller: caller, ID: identity.SpaceID})
		},
	}
}

// defaultHasBrowser caches the answer, since all clients' own spaces are alike.
func (h *Handler) defaultHasBrowser(ctx context.Context, caller space.Caller) (bool, error) {
	if known := h.browserByDefault.Load(); known != nil {
		return *known, nil
	}
	service := h.options.Service
	if service.Images().IsStandard("") {
		return false, nil
	}
	has, err := desktop.WouldHaveBrowser(ctx, func(ctx context.Context, message protocol.Message) (protocol.Run, error) {
		return service.RunOnce(ctx, caller, protocol.OneShot{Message: message}, space.Observer{})
	})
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

// Package local is the host whose spaces run in this process.
package local

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A Host is one caller's view of a space service. It creates scratch spaces, which leave no record.
type Host struct {
	service  *space.Service
	caller   space.Caller
	previews previewServer

	// engine is nil if the service is somebody else's. started is set by the first attempt to start a sandbox.
	engine  *engine.Engine
	started atomic.Bool
}

// New returns a host on a service that somebody else closes.
func New(service *space.Service, caller space.Caller) *Host {
	return &Host{service: service, caller: caller}
}

// OnEngine returns a host that stops the engine at Close. If that was started with SkipTrial,
// the first call must be Create or RunOnce, and must return before the second begins.
func OnEngine(e *engine.Engine, caller space.Caller) *Host {
	return &Host{service: e.Spaces, caller: caller, engine: e}
}

// Close ends the host's preview URLs, and stops its engine if it has one.
func (h *Host) Close() error {
	err := h.previews.close()
	if h.engine == nil {
		return err
	}
	ctx, cancel := host.CleanupContext(context.Background())
	defer cancel()
	return errors.Join(err, h.engine.Stop(ctx))
}

// withFallback calls start, which starts a sandbox. If the first one fails because the native backend does
// not work here, it calls start again on Docker. So a command pays for a trial sandbox only after a failure.
func (h *Host) withFallback(ctx context.Context, start func() error) error {
	first := !h.started.Swap(true)
	err := start()
	if err == nil || !first || h.engine == nil {
		return err
	}
	replaced, fallbackErr := h.engine.FallBack(ctx)
	if fallbackErr != nil {
		return fallbackErr
	}
	if !replaced {
		return err
	}
	h.service = h.engine.Spaces
	return start()
}

// Create implements host.Host.
func (h *Host) Create(ctx context.Context, options protocol.SpaceOptions) (host.Space, error) {
	var handle space.Space
	err := h.withFallback(ctx, func() (err error) {
		handle, err = h.service.Scratch(ctx, h.caller, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return localSpace{host: h, handle: handle, scratch: true}, nil
}

// Find implements host.Host.
func (h *Host) Find(ctx context.Context, id string) (host.Space, error) {
	handle, err := h.service.Space(ctx, h.caller, id)
	if err != nil {
		return nil, err
	}
	return h.Wrap(handle), nil
}

// Wrap returns a space of this host's service that the caller has found already.
func (h *Host) Wrap(handle space.Space) host.Space { return localSpace{host: h, handle: handle} }

// RunOnce implements host.Host.
func (h *Host) RunOnce(ctx context.Context, message protocol.OneShot) (run protocol.Run, err error) {
	err = h.withFallback(ctx, func() (err error) {
		run, err = h.service.RunOnce(ctx, h.caller, message, space.Observer{})
		return err
	})
	return run, err
}

// WouldHaveBrowser implements host.Host.
func (h *Host) WouldHaveBrowser(ctx context.Context, options protocol.SpaceOptions) (bool, error) {
	if h.service.Images().IsStandard(options.Image) { // it has none, and to look would take a container or a build
		return false, nil
	}
	return desktop.WouldHaveBrowser(ctx, h, options)
}

// Secrets implements host.Host.
func (h *Host) Secrets(ctx context.Context) ([]protocol.Secret, error) {
	return h.service.Secrets().List(ctx, h.caller)
}

// Capability implements host.Host.
func (h *Host) Capability(ctx context.Context, name string) (protocol.Capability, error) {
	found, err := h.service.Capabilities(h.caller).Get(ctx, name)
	if err != nil {
		return protocol.Capability{}, err
	}
	return found[0], nil
}

// OfferCapability implements host.Host.
func (h *Host) OfferCapability(
	ctx context.Context, offer protocol.CapabilityOffer, handle host.ToolHandler,
) (withdraw func(), _ error) {
	capabilities := h.service.Capabilities(h.caller)
	ctx, cancel := context.WithCancel(ctx)
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(ended)
		ended <- capabilities.Serve(ctx, offer, capability.Program{
			Ready: func(protocol.Capability) { close(ready) },
			Call: func(call protocol.ToolCall) {
				_ = capabilities.Answer(offer.Name, call.ID, handle(call)) // it fails only if the caller has left
			},
			Cancel: func(string) {},
		})
	}()
	select {
	case <-ready:
		return func() {
			cancel()
			<-ended
		}, nil
	case err := <-ended:
		cancel()
		return nil, err
	}
}

// Package engine turns the settings into a running space service: it chooses a backend, opens it, and closes
// both in order. A server has one engine, and so has each command that runs spaces with no server.
package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
)

// Options configure Start.
type Options struct {
	Settings config.Config
	// Service needs its Dir. Start adds the backend and what the settings say, and an Owner if there is none.
	// The engine releases the Owner in either case.
	Service space.Options
	// Progress is told of pulls and builds.
	Progress sandbox.Progress
	// Check, if set, can refuse the backend before the service starts anything on it.
	Check func(*Engine) error
	// SkipTrial leaves out the trial sandbox by which the backend "auto" chooses. The caller then calls FallBack
	// if its own first sandbox does not start.
	SkipTrial bool
}

// An Engine is all that a process needs to run spaces itself.
type Engine struct {
	Backend sandbox.Backend
	// Why says how the backend came to be chosen.
	Why    string
	Spaces *space.Service

	options Options
	// untested is set while "auto" has chosen the native backend with no trial.
	untested bool
}

// Start returns an engine that must be stopped.
func Start(ctx context.Context, options Options) (_ *Engine, err error) {
	if options.Service.Owner == nil {
		options.Service.Owner, err = options.Service.Dir.NewOwner()
		if err != nil {
			return nil, err
		}
	}
	e := &Engine{options: options}
	if err := e.openBackend(ctx); err != nil {
		return nil, errors.Join(err, e.Owner().Release())
	}
	if !options.SkipTrial {
		_, err = e.testNative(ctx)
	}
	if err == nil {
		err = e.startService(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.release())
	}
	return e, nil
}

// FallBack runs the trial that SkipTrial left out. If the native backend fails it, Backend and Spaces are
// replaced by Docker's, and FallBack reports true. Nothing else may use the engine meanwhile.
func (e *Engine) FallBack(ctx context.Context) (replaced bool, err error) {
	replaced, err = e.testNative(ctx)
	if !replaced || err != nil {
		return false, err
	}
	if err := e.Spaces.Close(ctx); err != nil {
		return false, err
	}
	return true, e.startService(ctx)
}

func (e *Engine) startService(ctx context.Context) error {
	if e.options.Check != nil {
		if err := e.options.Check(e); err != nil {
			return err
		}
	}
	settings, options := e.options.Settings, e.options.Service
	options.Backend = e.Backend
	options.Images.DefaultImage = settings.Image
	options.Images.AllowImages = slices.Concat(options.Images.AllowImages, settings.AllowImages)
	options.Secrets.Key = settings.SecretsKey
	options.Secrets.OpenStore = func(ctx context.Context) (*store.Store, error) {
		return OpenSavedStore(ctx, settings, options.Dir)
	}
	options.Capabilities.Servers = settings.MCPServers
	options.Rules.Ceilings = settings.EffectiveCeilings()
	options.Rules.Policies = settings.Catalog
	options.Rules.Network = egress.Config{Hosts: settings.Network.Hosts, AllowPrivate: settings.Network.AllowPrivate}
	options.Rules.ForbidRoot = !settings.AllowRoot
	options.Rules.Volumes = map[string]space.Volume{}
	for name, volume := range settings.Volumes {
		options.Rules.Volumes[name] = space.Volume(volume)
	}
	spaces, err := space.New(ctx, options)
	if err != nil {
		return err
	}
	e.Spaces = spaces
	return nil
}

// Owner returns this process's claim on its sandboxes in the data directory.
func (e *Engine) Owner() *datadir.Owner { return e.options.Service.Owner }

// Stop lets runs go on until ctx ends, and then stops every sandbox.
func (e *Engine) Stop(ctx context.Context) error {
	if err := e.Spaces.Close(ctx); err != nil {
		return errors.Join(err, e.Backend.Close())
	}
	return e.release()
}

// release releases the owner only if the backend closed cleanly. Otherwise the
// next process finds a dead owner, and finishes the clean-up.
func (e *Engine) release() error {
	if err := e.Backend.Close(); err != nil {
		return err
	}
	return e.Owner().Release()
}

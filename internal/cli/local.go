package cli

import (
	"context"
	"log/slog"
	"sync"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
)

// localUser is who the command line acts as. Whoever can open the database can read all of it.
var localUser = space.Caller{KeyID: rest.AdminKeyID, Admin: true}

// startEngineFor starts an engine for the spaces that the flags describe, and warns if its limits are weak.
func (a *app) startEngineFor(ctx context.Context, flags *spaceFlags) (*engine.Engine, error) {
	asked := config.Volumes{}
	for _, volume := range flags.options.Volumes {
		if known, ok := a.config.Volumes[volume.Name]; ok {
			asked[volume.Name] = known
		}
	}
	if err := asked.Check(); err != nil {
		return nil, err
	}
	options := flags.engine
	options.Service.Rules.Mounts = flags.mounts
	options.Check = func(e *engine.Engine) error {
		if traits := e.Backend.Traits(); traits.Unlimited() {
			a.note("warning: %s", engine.DescribeWeakLimits(traits))
		}
		return e.CheckNetwork(ctx, nil, nil)
	}
	return a.startEngine(ctx, options)
}

// startEngine starts one that keeps no history, and that sees the snapshots of a server on the same data directory.
func (a *app) startEngine(ctx context.Context, options engine.Options) (*engine.Engine, error) {
	dir, err := datadir.Open(a.config.DataDir)
	if err != nil {
		return nil, err
	}
	options.Settings, options.Progress = a.config, a.progress.show
	service := &options.Service
	service.Dir = dir
	service.Logger = slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelError}))
	service.Capabilities.Logger = slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	service.Images.Snapshots = sync.OnceValues(func() ([]store.Snapshot, error) {
		return engine.SavedSnapshots(ctx, a.config, dir)
	})
	return engine.Start(ctx, options)
}

func (a *app) stopEngine(e *engine.Engine) error {
	ctx, cancel := host.CleanupContext(context.Background())
	defer cancel()
	defer a.progress.clear()
	return e.Stop(ctx)
}

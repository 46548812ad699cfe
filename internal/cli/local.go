package cli

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// localUser is who the command line acts as. Whoever can open the database can read all of it.
var localUser = space.Caller{KeyID: rest.AdminKeyID, Admin: true}

// A local is the service in this process. It keeps no history, and its spaces end with it.
type local struct {
	engine *engine.Engine
	agent.Spaces
	spaces *space.Service
	user   space.Caller
}

// openLocal opens a host for running code, and warns if its limits are weak.
func (a *app) openLocal(ctx context.Context, options engine.Options) (*local, error) {
	options.Check = func(e *engine.Engine) error {
		if traits := e.Backend.Traits(); traits.Unlimited() {
			a.note("warning: %s", engine.DescribeWeakLimits(traits))
		}
		return e.CheckNetwork(ctx, nil, nil)
	}
	e, err := a.startEngine(ctx, options)
	if err != nil {
		return nil, err
	}
	return &local{engine: e, spaces: e.Spaces, Spaces: agent.Scratch(e.Spaces, localUser), user: localUser}, nil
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
	ctx, cancel := cleanupContext(context.Background())
	defer cancel()
	defer a.progress.clear()
	return e.Stop(ctx)
}

func (l *local) Close() error {
	ctx, cancel := cleanupContext(context.Background())
	defer cancel()
	return l.engine.Stop(ctx)
}

func (l *local) GetSpace(ctx context.Context, id string) (protocol.Space, error) {
	return l.spaces.Get(ctx, l.user, id)
}

func (l *local) Exec(ctx context.Context, id string, command space.Command) (protocol.Event, error) {
	target, err := l.spaces.Space(ctx, l.user, id)
	if err != nil {
		return protocol.Event{}, err
	}
	return target.Exec(ctx, command)
}

func (l *local) RunOnce(ctx context.Context, message protocol.OneShot) (protocol.Run, error) {
	return l.spaces.RunOnce(ctx, l.user, message, space.Observer{})
}

func (l *local) ReadTar(ctx context.Context, id, path string) (io.ReadCloser, error) {
	target, err := l.spaces.Space(ctx, l.user, id)
	if err != nil {
		return nil, err
	}
	return piped(func(w io.Writer) error { return target.Files().ReadArchive(ctx, path, w) }), nil
}

func (l *local) WriteTar(ctx context.Context, id, path string, archive io.Reader) error {
	target, err := l.spaces.Space(ctx, l.user, id)
	if err != nil {
		return err
	}
	_, err = target.Files().WriteArchive(ctx, path, archive)
	return err
}

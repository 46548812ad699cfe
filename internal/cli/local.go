package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// localUser is who the command line acts as. Whoever can open the database can read all of it.
var localUser = space.Caller{KeyID: rest.AdminKeyID, Admin: true}

// A local is the service in this process. It keeps no history, and its spaces end with it.
type local struct {
	*engine
	agent.Spaces
	user space.Caller
}

func (a *app) openLocal(ctx context.Context, options space.Options) (*local, error) {
	spaces, err := a.openLocalIf(ctx, options, func(traits sandbox.Traits) error {
		if traits.Unlimited() {
			a.note("warning: %s", describeWeakLimits(traits))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := a.checkNetwork(ctx, spaces.backend, nil, nil); err != nil {
		return nil, errors.Join(err, spaces.Close())
	}
	return spaces, nil
}

func (a *app) openLocalIf(ctx context.Context, options space.Options, admit func(sandbox.Traits) error) (*local, error) {
	dir, err := datadir.Open(a.config.DataDir)
	if err != nil {
		return nil, err
	}
	options.Logger = slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelError}))
	options.Capabilities.Logger = slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	options.Images.Snapshots = sync.OnceValues(func() ([]store.Snapshot, error) { return a.savedSnapshots(ctx, dir) })
	engine, err := a.startEngine(ctx, dir, a.withGrants(options), admit)
	if err != nil {
		return nil, err
	}
	return &local{engine: engine, Spaces: agent.Scratch(engine.spaces, localUser), user: localUser}, nil
}

// savedSnapshots lists those of a server that has used this data directory.
func (a *app) savedSnapshots(ctx context.Context, dir datadir.Dir) ([]store.Snapshot, error) {
	if target := a.databasePath(dir); !store.IsURL(target) {
		if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
	}
	records, err := a.openStore(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	return records.Snapshots(ctx)
}

func (l *local) Close() error {
	ctx, cancel := cleanupContext(context.Background())
	defer cancel()
	return l.stop(ctx)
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

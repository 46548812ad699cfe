package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
)

// OpenStore opens the database that the settings name, or else the data directory's own.
func OpenStore(ctx context.Context, settings config.Config, dir datadir.Dir) (*store.Store, error) {
	return store.Open(ctx, database(settings, dir))
}

func database(settings config.Config, dir datadir.Dir) string {
	return cmp.Or(settings.Database, dir.Path("spaces.db"))
}

// SavedSnapshots lists those of a server that has used this data directory. It creates no database.
func SavedSnapshots(ctx context.Context, settings config.Config, dir datadir.Dir) ([]store.Snapshot, error) {
	if target := database(settings, dir); !store.IsURL(target) {
		if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
	}
	records, err := OpenStore(ctx, settings, dir)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	return records.Snapshots(ctx)
}

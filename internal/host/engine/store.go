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

// OpenSavedStore opens that of a server which has used this data directory. It returns nil, and creates no
// database, if none has.
func OpenSavedStore(ctx context.Context, settings config.Config, dir datadir.Dir) (*store.Store, error) {
	if target := database(settings, dir); !store.IsURL(target) {
		if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
			return nil, nil //nolint:nilnil // see above
		}
	}
	return OpenStore(ctx, settings, dir)
}

// SavedSnapshots lists those in the store that OpenSavedStore opens.
func SavedSnapshots(ctx context.Context, settings config.Config, dir datadir.Dir) ([]store.Snapshot, error) {
	records, err := OpenSavedStore(ctx, settings, dir)
	if records == nil {
		return nil, err
	}
	defer records.Close()
	return records.Snapshots(ctx)
}

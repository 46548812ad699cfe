package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/wire"
)

// startupBytes is the disk space that a server needs to start, mostly for SQLite's write-ahead log.
const startupBytes = 1 << 20

// ensureStartupSpace frees the data directory's spare file if the disk is full, so that a
// server can still start, if only to destroy spaces.
func ensureStartupSpace(dir datadir.Dir) {
	if dir.Free() < startupBytes {
		dir.SpendLast()
	}
	dir.KeepSpare()
}

// watchDisk warns when the data disk becomes full, and restores the spare file once there is room again.
func watchDisk(ctx context.Context, dir datadir.Dir, log *slog.Logger) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for wasFull := false; ; {
		full := dir.Free() < wire.DiskReserve
		if full && !wasFull {
			log.Warn(
				"the data disk is nearly full, so native spaces cannot be made or written to; "+
					"free some, or destroy spaces", "dataDir", string(dir))
		}
		wasFull = full
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			dir.KeepSpare()
		}
	}
}

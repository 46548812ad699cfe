package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/wire"
)

// startingRoom is what a server's own files take, the database's log among them.
const startingRoom = 1 << 20

// makeStartingRoom lets a server start on a full disk, if only to destroy spaces.
func makeStartingRoom(dir datadir.Dir) {
	if dir.Free() < startingRoom {
		dir.SpendLast()
	}
	dir.KeepSpare()
}

// watchDisk says when the data disk has become full, and sets room aside again when it no longer is.
func watchDisk(ctx context.Context, dir datadir.Dir, log *slog.Logger) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for wasFull := false; ; {
		full := dir.Free() < wire.DiskReserve
		if full && !wasFull {
			log.Warn("the data disk is nearly full, so native spaces cannot be made or written to; free some, or destroy spaces", "dataDir", string(dir))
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

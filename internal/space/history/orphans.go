package history

import (
	"context"
	"errors"
	"log/slog"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// AbandonOrphanedRuns ends the runs that dead processes had in flight.
func AbandonOrphanedRuns(
	ctx context.Context, database *store.Store, alive func(ownerID string) bool, log *slog.Logger,
) error {
	// A run that waited within an operation cannot be resumed, so it first becomes a running one again.
	waiting, err := database.RunsWaitingInFlight(ctx)
	if err != nil {
		return err
	}
	for _, run := range waiting {
		if alive(run.OwnerID) {
			continue
		}
		err := database.CancelWait(ctx, run.ID, run.OwnerID)
		if err != nil && !errors.Is(err, store.ErrNotFound) { // or another process came first
			return err
		}
	}
	running, err := database.RunningRuns(ctx)
	for _, run := range running {
		if err == nil && !alive(run.OwnerID) {
			err = Abandon(ctx, database, run, log)
		}
	}
	return err
}

// Abandon ends a recorded run that no process is running.
func Abandon(ctx context.Context, records History, run store.Run, log *slog.Logger) error {
	event, err := protocol.Event{
		Type: protocol.EventError, Timestamp: store.Now(), Category: protocol.CategorySystem,
		Message: "the server stopped during this run; " +
			"the first operation without an event may have run in part or in full, and later ones did not run",
	}.MarshalJSON()
	if err != nil {
		return err
	}
	err = records.FinishRun(ctx, run.ID, protocol.RunError, store.Now(), event)
	if errors.Is(err, store.ErrNotFound) { // another process came first
		return nil
	}
	log.Warn("a run was interrupted", "space", run.SpaceID, "run", run.ID)
	return err
}

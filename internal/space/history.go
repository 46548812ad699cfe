package space

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// GetRun returns a recorded run with its events so far, also when its space is gone.
func (s *Service) GetRun(ctx context.Context, caller Caller, spaceID, runID string) (protocol.Run, error) {
	record, err := s.recordedRun(ctx, caller, spaceID, runID)
	if err == nil {
		err = s.store.LoadEvents(ctx, &record)
	}
	return record.Run, err
}

// recordedRun returns a run without its events.
func (s *Service) recordedRun(ctx context.Context, caller Caller, spaceID, runID string) (store.Run, error) {
	if s.store != nil {
		record, err := s.store.FindRun(ctx, runID)
		if err == nil && record.SpaceID == spaceID && caller.sees(record.KeyID) {
			return record, nil
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return store.Run{}, err
		}
	}
	if err := s.checkHistory(ctx, caller, spaceID); err != nil {
		return store.Run{}, err
	}
	return store.Run{}, runNotFound(spaceID, runID)
}

// checkHistory returns nil if the space is or was the caller's.
func (s *Service) checkHistory(ctx context.Context, caller Caller, spaceID string) error {
	_, err := s.Get(ctx, caller, spaceID)
	if s.store == nil || protocol.CodeOf(err) != protocol.CodeSpaceNotFound {
		return err
	}
	keyID, err := s.store.KeyOfRuns(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.sees(keyID) {
		return spaceNotFound(spaceID)
	}
	return err
}

// ListRuns returns a page of a space's recorded runs, newest first. A page of
// very large runs may hold fewer than the limit although there are more.
func (s *Service) ListRuns(ctx context.Context, caller Caller, spaceID string, query Query) (page []protocol.Run, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.RunRunning, protocol.RunCompleted, protocol.RunAwaitingApproval, protocol.RunCancelled, protocol.RunError)
	if err != nil {
		return nil, false, err
	}
	if err := s.checkHistory(ctx, caller, spaceID); err != nil {
		return nil, false, err
	}
	page = []protocol.Run{}
	if s.store == nil {
		return page, false, nil
	}
	records, hasMore, err := s.store.ListRuns(ctx, spaceID, protocol.RunStatus(query.Status), limit, query.Offset)
	for _, record := range records {
		page = append(page, record.Run)
	}
	return page, hasMore, err
}

// ListAwaitingRuns is ListRuns for the runs that wait for approval in any of the caller's spaces.
func (s *Service) ListAwaitingRuns(ctx context.Context, caller Caller, query Query) (page []protocol.Run, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.RunAwaitingApproval)
	page = []protocol.Run{}
	if err != nil || s.store == nil {
		return page, false, err
	}
	records, hasMore, err := s.store.AwaitingRuns(ctx, caller.KeyID, caller.Admin, limit, query.Offset)
	for _, record := range records {
		// An answer may have come between the reading of the run and of its approval.
		if record.PendingApproval != nil {
			page = append(page, record.Run)
		}
	}
	return page, hasMore, err
}

// CancelRun kills a run's command or ends its wait, skips its later operations,
// and returns the run as it ended. A run that had ended is returned as it is.
func (s *Service) CancelRun(ctx context.Context, caller Caller, spaceID, runID string) (protocol.Run, error) {
	inFlight := s.runsWhere(func(sp *space, id string) bool { return id == runID && sp.id == spaceID && caller.sees(sp.keyID) })
	for _, r := range inFlight {
		r.cancel(errCancelled)
	}
	for _, r := range inFlight {
		select {
		case <-r.done:
			if r.state.CompletedAt != nil {
				if err := quota.ReservationFrom(ctx).Reserve(ctx, r.cost.Load()); err != nil {
					return protocol.Run{}, err
				}
				return r.state, r.err
			}
		case <-ctx.Done():
			return protocol.Run{}, context.Cause(ctx)
		case <-time.After(windDown): // its observer is stuck; it ends when that returns
			return s.GetRun(ctx, caller, spaceID, runID)
		}
	}
	record, err := s.recordedRun(ctx, caller, spaceID, runID) // without its events, which may have to wait for memory
	switch {
	case err != nil || record.CompletedAt != nil:
	case record.Status == protocol.RunAwaitingApproval:
		if err = s.store.CancelWaitingRun(ctx, runID, store.Now()); errors.Is(err, store.ErrNotFound) {
			return s.CancelRun(ctx, caller, spaceID, runID) // an answer came first
		}
	case len(s.runsWhere(func(_ *space, id string) bool { return id == runID })) > 0:
		return s.CancelRun(ctx, caller, spaceID, runID) // likewise
	case record.OwnerID != s.options.Owner.ID && s.ownerAlive(record.OwnerID):
		err = heldElsewhere("run", runID)
	default:
		err = s.abandon(ctx, record)
	}
	if err != nil {
		return protocol.Run{}, err
	}
	return s.GetRun(ctx, caller, spaceID, runID)
}

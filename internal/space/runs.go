package space

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Runs is one caller's view of recorded runs and audit logs. They outlive their spaces, so it needs no live one.
type Runs struct {
	service *Service
	caller  Caller
}

// Runs returns those that the caller sees.
func (s *Service) Runs(caller Caller) Runs { return Runs{s, caller} }

// Get returns a run with its events so far.
func (rs Runs) Get(ctx context.Context, spaceID, runID string) (protocol.Run, error) {
	record, err := rs.find(ctx, spaceID, runID)
	if err == nil {
		err = rs.service.history.LoadEvents(ctx, &record)
	}
	return record.Run, err
}

// find returns a run without its events.
func (rs Runs) find(ctx context.Context, spaceID, runID string) (store.Run, error) {
	record, err := rs.service.history.FindRun(ctx, runID)
	if err == nil && record.SpaceID == spaceID && rs.caller.Sees(record.KeyID) {
		return record, nil
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Run{}, err
	}
	if err := rs.checkSpace(ctx, spaceID); err != nil {
		return store.Run{}, err
	}
	return store.Run{}, protocol.Errorf(protocol.CodeRunNotFound, "space %s has no run %.80q", spaceID, runID)
}

// inFlight returns the run if this service is carrying it out. As it is resumed, it may briefly be there twice.
func (rs Runs) inFlight(spaceID, runID string) []*run {
	return rs.service.runs.where(func(r *run) bool {
		return r.id == runID && r.space.id == spaceID && rs.caller.Sees(r.space.keyID)
	})
}

// checkSpace returns nil if the space is or was the caller's. Of a one-shot, only its run is left to tell.
func (rs Runs) checkSpace(ctx context.Context, spaceID string) error {
	_, err := rs.service.Get(ctx, rs.caller, spaceID)
	if protocol.CodeOf(err) != protocol.CodeSpaceNotFound {
		return err
	}
	keyID, err := rs.service.history.KeyOfRuns(ctx, spaceID)
	if errors.Is(err, store.ErrNotFound) || err == nil && !rs.caller.Sees(keyID) {
		return spaceNotFound(spaceID)
	}
	return err
}

// List returns a page of a space's runs, newest first. A page of
// very large runs may hold fewer than the limit although there are more.
func (rs Runs) List(ctx context.Context, spaceID string, query Query) (page []protocol.Run, hasMore bool, err error) {
	limit, err := checkQuery(query,
		protocol.RunRunning, protocol.RunCompleted, protocol.RunAwaitingApproval,
		protocol.RunCancelled, protocol.RunError)
	if err != nil {
		return nil, false, err
	}
	if err := rs.checkSpace(ctx, spaceID); err != nil {
		return nil, false, err
	}
	records, hasMore, err := rs.service.history.ListRuns(ctx,
		spaceID, protocol.RunStatus(query.Status), limit, query.Offset)
	page = []protocol.Run{}
	for _, record := range records {
		page = append(page, record.Run)
	}
	return page, hasMore, err
}

// ListAwaiting is List for the runs that wait for approval in any of the caller's spaces.
func (rs Runs) ListAwaiting(ctx context.Context, query Query) (page []protocol.Run, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.RunAwaitingApproval)
	if err != nil {
		return nil, false, err
	}
	records, hasMore, err := rs.service.history.AwaitingRuns(ctx, rs.caller.KeyID, rs.caller.Admin, limit, query.Offset)
	page = []protocol.Run{}
	for _, record := range records {
		// An answer may have come between the reading of the run and of its approval.
		if record.PendingApproval != nil {
			page = append(page, record.Run)
		}
	}
	return page, hasMore, err
}

// ListAudit returns a page of a space's audit log, newest first.
// The query's Status selects by outcome, and an empty kind selects all.
func (rs Runs) ListAudit(
	ctx context.Context, spaceID string, kind protocol.AuditKind, query Query,
) (page []protocol.AuditEntry, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.OutcomeAllowed, protocol.OutcomeDenied,
		protocol.OutcomeAsked, protocol.OutcomeApproved, protocol.OutcomeFailed)
	if err != nil {
		return nil, false, err
	}
	kinds := []protocol.AuditKind{
		protocol.AuditDecision, protocol.AuditApproval, protocol.AuditConnection,
		protocol.AuditPolicy, protocol.AuditCapability, protocol.AuditSecret,
	}
	if kind != "" && !slices.Contains(kinds, kind) {
		return nil, false, protocol.Invalid("kind", "must be one of %q, not %.80q", kinds, kind)
	}
	if err := rs.checkSpace(ctx, spaceID); err != nil {
		return nil, false, err
	}
	rs.service.audit.Flush()
	return rs.service.history.ListAudit(ctx, spaceID, string(kind), query.Status, limit, query.Offset)
}

// Cancel kills a run's command or ends its wait, skips its later operations,
// and returns the run as it ended. A run that had ended is returned as it is.
func (rs Runs) Cancel(ctx context.Context, spaceID, runID string) (protocol.Run, error) {
	s := rs.service
	inFlight := rs.inFlight(spaceID, runID)
	for _, r := range inFlight {
		r.cancel(errCancelled)
	}
	for _, r := range inFlight {
		select {
		case <-r.done:
			if r.state.CompletedAt != nil {
				if err := quota.ReservationFrom(ctx).Reserve(ctx, r.budget.cost.Load()); err != nil {
					return protocol.Run{}, err
				}
				return r.state, r.err
			}
		case <-ctx.Done():
			return protocol.Run{}, context.Cause(ctx)
		case <-time.After(runEndTimeout): // its observer is stuck; it ends when that returns
			return rs.Get(ctx, spaceID, runID)
		}
	}
	record, err := rs.find(ctx, spaceID, runID) // without its events, which may have to wait for memory
	switch {
	case err != nil || record.CompletedAt != nil:
	case record.Status == protocol.RunAwaitingApproval:
		err = s.history.CancelWaitingRun(ctx, runID, store.Now())
		if errors.Is(err, store.ErrNotFound) {
			return rs.Cancel(ctx, spaceID, runID) // an answer came first
		}
	case len(s.runs.withID(runID)) > 0:
		return rs.Cancel(ctx, spaceID, runID) // likewise
	case record.OwnerID != s.ownerID && s.leaser.Alive(record.OwnerID):
		err = placement.HeldElsewhere("run", runID)
	default:
		err = history.Abandon(ctx, s.history, record, s.log)
	}
	if err != nil {
		return protocol.Run{}, err
	}
	return rs.Get(ctx, spaceID, runID)
}

package store

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

// SuspendRun adds events to a run and leaves it awaiting its PendingApproval,
// all or nothing. remainder is its message from the waiting operation on. It is
// empty for a run that waits in flight: its command is still alive, so only its
// owner can end or continue it. Any other run is cancelled instead if its space
// has been destroyed meanwhile.
func (s *Store) SuspendRun(
	ctx context.Context, run protocol.Run, remainder protocol.Message, events ...json.RawMessage,
) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("LockSpaceOnPostgres", run.SpaceID); err != nil {
			return err
		}
		if err := exec("SuspendRun", run.ID); err != nil {
			return err
		}
		if err := appendEvents(exec, run.ID, events); err != nil {
			return err
		}
		inFlight := 0
		if len(remainder.Operations) == 0 {
			inFlight = 1
		} else if err := exec("CancelRunOfDestroyedSpace", run.ID); !errors.Is(err, ErrNotFound) {
			return err
		}
		return exec("AddWait", run.ID, run.SpaceID, run.PendingApproval.OperationID,
			jsonText{run.PendingApproval}, padded{jsonText{remainder}}, inFlight)
	})
}

// RemainingOperations returns what SuspendRun was given, or ErrNotFound if the run is
// not waiting at that operation.
func (s *Store) RemainingOperations(ctx context.Context, runID, operationID string) (protocol.Message, error) {
	if err := s.reserveFor(ctx, quota.BodyCopies, "RemainderBytes", runID, operationID); err != nil {
		return protocol.Message{}, err
	}
	return queryOne(ctx, s, scanJSON[protocol.Message], "Remainder", runID, operationID)
}

// ResumeRun gives a run that waits at an operation to an owner, and records the
// answer. Of several calls for one operation, all but one return ErrNotFound.
func (s *Store) ResumeRun(ctx context.Context, ownerID string, answer Audit) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("EndWait", answer.RunID, answer.OperationID); err != nil {
			return err
		}
		if err := exec("ResumeRun", answer.RunID, ownerID); err != nil {
			return err
		}
		return appendAudit(exec, answer)
	})
}

// CancelWait sets a run that waits in flight running again, with no answer.
func (s *Store) CancelWait(ctx context.Context, runID, ownerID string) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("EndWaitsOfRun", runID); err != nil {
			return err
		}
		return exec("ResumeRun", runID, ownerID)
	})
}

// RunsWaitingInFlight returns the runs that wait with a command still alive, without their events.
func (s *Store) RunsWaitingInFlight(ctx context.Context) ([]Run, error) {
	return queryAll(ctx, s, scanRun, "RunsWaitingInFlight")
}

// CancelWaitingRun ends a run that awaits approval, or returns ErrNotFound.
func (s *Store) CancelWaitingRun(ctx context.Context, runID string, at time.Time) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("EndWaitsOfRun", runID); err != nil {
			return err
		}
		return exec("CancelWaitingRun", runID, at.UnixMicro())
	})
}

// CancelWaitingRuns ends all of a space's runs that await approval.
func (s *Store) CancelWaitingRuns(ctx context.Context, spaceID string, at time.Time) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("LockSpaceOnPostgres", spaceID); err != nil {
			return err
		}
		return cancelWaitingRuns(exec, spaceID, at)
	})
}

func cancelWaitingRuns(exec executor, spaceID string, at time.Time) error {
	if err := exec("EndWaitsOfSpace", spaceID); err != nil {
		return ignoreNotFound(err)
	}
	return exec("CancelWaitingRunsOfSpace", spaceID, at.UnixMicro())
}

func (s *Store) loadApproval(ctx context.Context, run *Run) (err error) {
	if run.Status == protocol.RunAwaitingApproval {
		run.PendingApproval, err = queryOne(ctx, s, scanJSON[*protocol.PendingApproval], "PendingApproval", run.ID)
	}
	if errors.Is(err, ErrNotFound) { // answered since its row was read
		run.Status, err = protocol.RunRunning, nil
	}
	return err
}

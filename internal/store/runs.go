package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

// A Run is what is recorded of a run.
type Run struct {
	protocol.Run
	// KeyID names the API key that the run's space belongs to.
	KeyID string
	// OwnerID names the process that carries the run out.
	OwnerID string
	// EventBytes is the size of its events. Only FindRun, GetRun and the pages set it.
	EventBytes int64
}

// StartRun records a run as running, with no events.
func (s *Store) StartRun(ctx context.Context, run Run) error {
	return s.exec(ctx, "StartRun", run.ID, run.SpaceID, run.KeyID, run.OwnerID,
		run.InputID, run.ProtocolVersion, run.StartedAt.UnixMicro())
}

// AppendEvent adds an event, in its JSON form, to a run. It returns
// ErrNotFound if the run has ended.
func (s *Store) AppendEvent(ctx context.Context, runID string, event json.RawMessage) error {
	return s.db.exec(ctx, call{"AppendEventUnlessEnded", []any{runID, string(event)}},
		call{"LockRunOnPostgres", []any{runID}})
}

// FinishRun adds a run's last events and ends it, all or nothing. It returns
// ErrNotFound if the run is not running.
func (s *Store) FinishRun(
	ctx context.Context, runID string, status protocol.RunStatus, at time.Time, events ...json.RawMessage,
) error {
	return s.transact(ctx, func(exec executor) error {
		if err := exec("FinishRun", runID, string(status), at.UnixMicro()); err != nil {
			return err
		}
		return appendEvents(exec, runID, events)
	})
}

// RewriteRun replaces all of a run's events, and ends it with its Status and
// CompletedAt, all or nothing. It returns ErrNotFound if the run is not
// running. It is for use after an outage, when nobody knows which of the
// failed writes were applied.
func (s *Store) RewriteRun(ctx context.Context, run protocol.Run, events []json.RawMessage) error {
	at := cmp.Or(run.CompletedAt, new(Now()))
	return s.transact(ctx, func(exec executor) error {
		err := exec("EndWaitInFlight", run.ID) // a call's approval, whose cancellation the outage lost
		if err == nil {
			err = exec("ReopenRun", run.ID)
		}
		if err := ignoreNotFound(err); err != nil {
			return err
		}
		if err := exec("FinishRun", run.ID, string(run.Status), at.UnixMicro()); err != nil {
			return err
		}
		if err := ignoreNotFound(exec("DeleteEvents", run.ID)); err != nil {
			return err
		}
		return appendEvents(exec, run.ID, events)
	})
}

func appendEvents(exec executor, runID string, events []json.RawMessage) error {
	for _, event := range events {
		if err := exec("AppendEvent", runID, string(event)); err != nil {
			return err
		}
	}
	return nil
}

// FindRun returns a run with the approval that it waits for and without its events, or ErrNotFound.
func (s *Store) FindRun(ctx context.Context, id string) (Run, error) {
	run, err := queryOne(ctx, s, scanMeasuredRun, "GetRun", id)
	if err == nil {
		err = s.loadApproval(ctx, &run)
	}
	return run, err
}

// GetRun returns a run with its events, or ErrNotFound.
func (s *Store) GetRun(ctx context.Context, id string) (Run, error) {
	run, err := s.FindRun(ctx, id)
	if err == nil {
		err = s.LoadEvents(ctx, &run)
	}
	return run, err
}

// ListRuns returns a page of a space's runs with their events, newest first.
// An empty status selects all. To bound memory, a page ends early once it
// holds protocol.MaxRunEventBytes of events.
func (s *Store) ListRuns(
	ctx context.Context, spaceID string, status protocol.RunStatus, limit, offset int,
) (runs []Run, hasMore bool, err error) {
	name := "ListRunsNotCompleted"
	if status == "" || status == protocol.RunCompleted {
		name = "ListRuns"
	}
	return s.pageOfRuns(ctx, limit, name, spaceID, string(status), limit+1, offset)
}

// AwaitingRuns is ListRuns for the runs that wait for approval, in the spaces of one key or of all.
func (s *Store) AwaitingRuns(
	ctx context.Context, keyID string, allKeys bool, limit, offset int,
) (runs []Run, hasMore bool, err error) {
	return s.pageOfRuns(ctx, limit, "AwaitingRuns", allKeys, keyID, limit+1, offset)
}

func (s *Store) pageOfRuns(
	ctx context.Context, limit int, name string, args ...any,
) (runs []Run, hasMore bool, err error) {
	runs, err = queryAll(ctx, s, scanMeasuredRun, name, args...)
	if err != nil {
		return nil, false, err
	}
	total := int64(0)
	for i := range runs {
		if i == limit || total >= protocol.MaxRunEventBytes {
			return runs[:i], true, nil
		}
		if err := s.loadApproval(ctx, &runs[i]); err != nil {
			return nil, false, err
		}
		if err := s.LoadEvents(ctx, &runs[i]); err != nil {
			return nil, false, err
		}
		total += runs[i].EventBytes
	}
	return runs, false, nil
}

// RunningRuns returns the runs that neither wait nor have ended, without their events.
func (s *Store) RunningRuns(ctx context.Context) ([]Run, error) {
	return queryAll(ctx, s, scanRun, "RunningRuns")
}

// KeyOfRuns returns the id of the key that a space's runs belong to, or
// ErrNotFound if it has none. A one-shot space is recorded in no other way.
func (s *Store) KeyOfRuns(ctx context.Context, spaceID string) (string, error) {
	return queryOne(ctx, s, scanText, "KeyOfRuns", spaceID)
}

// LoadEvents completes a run from FindRun. It first adds their size to the context's reservation.
func (s *Store) LoadEvents(ctx context.Context, run *Run) (err error) {
	if err := quota.ReservationFrom(ctx).Reserve(ctx, quota.AnswerCopies*run.EventBytes); err != nil {
		return err
	}
	run.Events, err = queryAll(ctx, s, func(r row) (event protocol.Event, err error) {
		var text []byte
		if err := r.Scan(&text); err != nil {
			return event, err
		}
		if err := json.Unmarshal(text, &event); err != nil {
			return event, fmt.Errorf("read an event of %s: %w", run.ID, err)
		}
		return event, nil
	}, "RunEvents", run.ID)
	return err
}

func scanRun(r row) (Run, error) { return scanRunAnd(r) }

func scanMeasuredRun(r row) (Run, error) {
	var size int64
	run, err := scanRunAnd(r, &size)
	run.EventBytes = size
	return run, err
}

func scanRunAnd(r row, more ...any) (Run, error) {
	var (
		run       Run
		started   int64
		completed sql.NullInt64
	)
	err := r.Scan(append([]any{
		&run.ID, &run.SpaceID, &run.KeyID, &run.OwnerID, &run.InputID,
		&run.Status, &run.ProtocolVersion, &started, &completed,
	}, more...)...)
	if err != nil {
		return Run{}, err
	}
	run.StartedAt, run.CompletedAt = timeOf(started), optionalTime(completed)
	return run, nil
}

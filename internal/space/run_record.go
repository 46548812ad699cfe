package space

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// outageTimeout is how long a caller waits for the database to take the end of its run.
const outageTimeout = 10 * time.Second

// An ending is how a run ends or comes to wait, with the events that are still
// to be recorded. The last operation's event is among them, which saves a transaction.
type ending struct {
	status protocol.RunStatus
	events []encodedEvent
	// pending and remaining are set for a run that comes to wait.
	pending   *protocol.PendingApproval
	remaining protocol.Message
}

func failed(category protocol.ErrorCategory, message string, events ...encodedEvent) ending {
	return ending{status: protocol.RunError, events: append(events, encode(errorEvent(category, message)))}
}

// interrupted ends a run that was cut short. It is cancelled if someone chose that, and otherwise an error.
func (r *run) interrupted(cause error, events ...encodedEvent) ending {
	switch {
	case errors.Is(cause, errShutdown):
		return failed(protocol.CategorySystem,
			"the service shut down during this run; operations without an event did not run", events...)
	case errors.Is(cause, guestclient.ErrGone):
		return failed(protocol.CategorySystem, r.space.explain(cause).Error(), events...)
	}
	return ending{status: protocol.RunCancelled, events: events}
}

// suspended stops the run before the first of the remaining operations.
func (r *run) suspended(pending protocol.PendingApproval, remaining protocol.Message) ending {
	asking, fits := r.budget.add(approvalEvent(pending))
	if !fits {
		return failed(protocol.CategoryExecution, overflowMessage(pending.OperationID, len(remaining.Operations)))
	}
	return ending{protocol.RunAwaitingApproval, []encodedEvent{asking}, &pending, remaining}
}

// recordEvent returns an error that is fit for an event.
func (r *run) recordEvent(ctx context.Context, event encodedEvent) error {
	err := r.space.runHistory.AppendEvent(ctx, r.id, event.json)
	if err == nil {
		r.state.Events = append(r.state.Events, event.Event)
	}
	r.writeUncertain = errors.Is(err, store.ErrUnavailable)
	if r.writeUncertain && !errors.Is(err, store.ErrDiskFull) {
		return store.ErrUnavailable // the cause names the database's address
	}
	return err
}

func (r *run) recordEnd(ctx context.Context, end ending) error {
	r.state.Status, r.state.PendingApproval = end.status, end.pending
	encoded := make([]json.RawMessage, len(end.events))
	for i, each := range end.events {
		r.state.Events, encoded[i] = append(r.state.Events, each.Event), each.json
	}
	if end.pending == nil {
		r.state.CompletedAt = new(store.Now())
	}
	var err error
	switch {
	case r.writeUncertain:
		err = store.ErrUnavailable
	case end.pending != nil:
		err = r.recordSuspension(ctx, end.remaining, encoded)
	default:
		err = r.space.runHistory.FinishRun(ctx, r.id, end.status, *r.state.CompletedAt, encoded...)
	}
	if err == nil {
		return nil
	}
	// It is not found as running if another replica has ended it.
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrNotFound) {
		if end.pending != nil {
			r.state.Status, r.state.PendingApproval, r.state.CompletedAt = protocol.RunError, nil, new(store.Now())
			r.state.Events = append(r.state.Events, errorEvent(protocol.CategorySystem,
				"the run could not be left waiting, since the database was away or full; "+
					"operations without an event of their own did not run"))
		}
		return r.rewrite()
	}
	// The events may be all that does not fit, and the run must not read as running.
	r.state.Status, r.state.CompletedAt = protocol.RunError, new(store.Now())
	lost := encode(errorEvent(protocol.CategorySystem, "the run ended, but its last events could not be recorded"))
	_ = r.space.runHistory.FinishRun(ctx, r.id, protocol.RunError, *r.state.CompletedAt, lost.json)
	return fmt.Errorf("record the end of %s: %w", r.id, err)
}

func (r *run) recordSuspension(ctx context.Context, remaining protocol.Message, events []json.RawMessage) error {
	if err := r.space.runHistory.SuspendRun(ctx, r.state, remaining, events...); err != nil {
		return err
	}
	// A destruction that came just before this would leave the run waiting for ever.
	r.space.recordMu.Lock()
	destroyedAt := r.space.record().DestroyedAt
	r.space.recordMu.Unlock()
	if destroyedAt == nil {
		return nil
	}
	r.state.Status, r.state.PendingApproval, r.state.CompletedAt = protocol.RunCancelled, nil, destroyedAt
	return r.space.runHistory.CancelWaitingRuns(ctx, r.space.id, *destroyedAt)
}

// rewrite records the end of a run with all its events anew, since after an outage nobody
// knows which of the failed writes happened. It goes on trying after it has returned an error.
func (r *run) rewrite() error {
	state, life := r.state, r.space.service.life
	events := make([]json.RawMessage, len(state.Events))
	for i, event := range state.Events {
		events[i] = encode(event).json
	}
	written := make(chan error, 1)
	go func() {
		written <- store.RetryWhileUnavailable(life, func() error {
			return r.space.runHistory.RewriteRun(life, state, events)
		})
	}()
	select {
	case err := <-written:
		if errors.Is(err, store.ErrNotFound) { // an earlier write did happen, or another replica has ended the run
			var record store.Run
			record, err = r.space.runHistory.GetRun(life, r.id)
			if err == nil {
				r.state = record.Run
			}
		}
		if !errors.Is(err, store.ErrUnavailable) {
			return err
		}
	case <-time.After(outageTimeout):
	}
	return protocol.Errorf(protocol.CodeUnavailable, "run %s has been carried out, "+
		"but the database is away or its disk is full; do not send it again, and read it later", r.id)
}

// abandonLater ends a run that never began, in case the write that failed did mark it as running.
func (r *run) abandonLater() {
	s := r.space.service
	go func() {
		_ = store.RetryWhileUnavailable(s.life, func() error { // the next start sees to any other failure
			record, err := s.history.GetRun(s.life, r.id)
			inFlight := len(s.runs.withID(r.id)) > 0
			if err != nil || record.Status != protocol.RunRunning || record.OwnerID != s.ownerID || inFlight {
				return err
			}
			return history.Abandon(s.life, s.history, record, s.log)
		})
	}()
}

package space

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// An ending is how a run ends or comes to wait, with the events that are still
// to be recorded. The last operation's event is among them, which saves a transaction.
type ending struct {
	status  protocol.RunStatus
	entries []entry
	// pending and remainder are set for a run that comes to wait.
	pending   *protocol.PendingApproval
	remainder protocol.Message
}

func (r *run) perform(ctx context.Context, message protocol.Message) ending {
	for len(message.Operations) > 0 {
		if ctx.Err() != nil {
			return r.interrupted(context.Cause(ctx))
		}
		operation := message.Operations[0]
		decision := r.space.judge(operation)
		if r.answer != nil {
			decision, r.answer = answered(decision, *r.answer), nil
		}
		if decision.Verdict == policy.Ask && r.space.kind == lasting && r.observer.Approve == nil {
			return r.wait(message, decision)
		}
		message.Operations = message.Operations[1:]
		judge := func() policy.Decision { return r.space.judge(operation) }
		decision = r.space.settle(ctx, decision, judge, operation, r.auditEntry(operation), r.observer.Approve)
		if ctx.Err() != nil { // an approver that was cut short has not denied
			return r.interrupted(context.Cause(ctx))
		}
		before := r.hold.Size()
		event, interruption := r.operate(ctx, operation, decision)
		next, fits := r.admit(event)
		r.charge(ctx, before, next)
		switch {
		case interruption != nil:
			return r.interrupted(interruption, next)
		case !fits:
			return failed(protocol.CategoryExecution, overflowMessage(operation.ID, len(message.Operations)), next)
		case len(message.Operations) == 0 || message.StopOnError && !event.Success:
			return ending{status: protocol.RunCompleted, entries: []entry{next}}
		}
		if r.store != nil {
			if err := r.store.AppendEvent(ctx, r.state.ID, next.encoded); err != nil {
				if r.unsure = errors.Is(err, store.ErrUnavailable); r.unsure && !errors.Is(err, store.ErrDiskFull) {
					err = store.ErrUnavailable // the cause names the database's address
				}
				return failed(protocol.CategorySystem, "the run could not be recorded, so its later operations did not run: "+err.Error(), next)
			}
		}
		r.state.Events = append(r.state.Events, next.event)
		r.announce(next.event)
	}
	return ending{status: protocol.RunCompleted}
}

// wait stops the run before the first operation of remainder.
func (r *run) wait(remainder protocol.Message, decision policy.Decision) ending {
	operation := remainder.Operations[0]
	pending := pendingApproval(operation, decision)
	asking, fits := r.admit(approvalEvent(pending))
	if !fits {
		return failed(protocol.CategoryExecution, overflowMessage(operation.ID, len(remainder.Operations)))
	}
	r.space.audit(askedEntry(r.auditEntry(operation), decision))
	return ending{protocol.RunAwaitingApproval, []entry{asking}, &pending, remainder}
}

func (r *run) auditEntry(operation protocol.Operation) protocol.AuditEntry {
	return protocol.AuditEntry{
		Action: string(operation.Type), Target: cmp.Or(operation.Command, operation.Code, operation.Path), RunID: r.state.ID, OperationID: operation.ID,
	}
}

// interrupted ends a run that was cut short. It is cancelled if someone chose
// that, and otherwise an error.
func (r *run) interrupted(cause error, entries ...entry) ending {
	switch {
	case errors.Is(cause, errShutdown):
		return failed(protocol.CategorySystem, "the service shut down during this run; operations without an event did not run", entries...)
	case errors.Is(cause, guestclient.ErrGone):
		return failed(protocol.CategorySystem, r.space.explain(cause).Error(), entries...)
	}
	return ending{status: protocol.RunCancelled, entries: entries}
}

func failed(category protocol.ErrorCategory, message string, entries ...entry) ending {
	return ending{status: protocol.RunError, entries: append(entries, encode(errorEvent(category, message)))}
}

func (r *run) finish(ctx context.Context, end ending) {
	r.state.Status, r.state.PendingApproval = end.status, end.pending
	encoded := make([]json.RawMessage, len(end.entries))
	for i, each := range end.entries {
		r.state.Events, encoded[i] = append(r.state.Events, each.event), each.encoded
	}
	var err error
	if end.pending != nil {
		err = r.suspend(ctx, end.remainder, encoded)
	} else if r.state.CompletedAt = new(store.Now()); r.store != nil && !r.unsure {
		err = r.store.FinishRun(ctx, r.state.ID, end.status, *r.state.CompletedAt, encoded...)
	}
	if r.unsure || errors.Is(err, store.ErrUnavailable) || r.space.service.member != nil && errors.Is(err, store.ErrNotFound) {
		if end.pending != nil {
			r.state.Status, r.state.PendingApproval, r.state.CompletedAt = protocol.RunError, nil, new(store.Now())
			r.state.Events = append(r.state.Events, errorEvent(protocol.CategorySystem, "the run could not be left waiting, since the database was away or full; operations without an event of their own did not run"))
		}
		r.err = r.recordWhole()
	} else if err != nil {
		r.state.Status, r.state.CompletedAt, r.err = protocol.RunError, new(store.Now()), fmt.Errorf("record the end of %s: %w", r.state.ID, err)
		// The events may be all that does not fit, and the run must not read as running.
		lost := encode(errorEvent(protocol.CategorySystem, "the run ended, but its last events could not be recorded"))
		_ = r.store.FinishRun(ctx, r.state.ID, protocol.RunError, *r.state.CompletedAt, lost.encoded)
	}
}

func (r *run) suspend(ctx context.Context, remainder protocol.Message, events []json.RawMessage) error {
	if err := r.store.SuspendRun(ctx, r.state, remainder, events...); err != nil {
		return err
	}
	// A destruction that came just before this would leave the run waiting for ever.
	r.space.mu.Lock()
	defer r.space.mu.Unlock()
	if destroyedAt := r.space.record.Load().DestroyedAt; destroyedAt != nil {
		r.state.Status, r.state.PendingApproval, r.state.CompletedAt = protocol.RunCancelled, nil, destroyedAt
		return r.store.CancelWaitingRuns(ctx, r.space.id, *destroyedAt)
	}
	return nil
}

func (r *run) announce(event protocol.Event) {
	if r.observer.Event != nil {
		r.observer.Event(event)
	}
}

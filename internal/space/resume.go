package space

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// needsResume is the error by which a run stops between two operations. It is then only a record, which
// holds neither memory nor a sandbox, outlives the server, and can be resumed at any replica.
type needsResume struct{ pending protocol.PendingApproval }

func (needsResume) Error() string { return "the run waits for approval" }

// A waitingCall is a tool call that waits for Resume. Its command is alive, so its run stays in flight.
type waitingCall struct {
	id      string
	replies chan reply
	closed  chan struct{}
}

// A reply is an answer, from a caller who then listens to the run.
type reply struct {
	answer
	listener *listener
}

// waitForResume is the approver of a run whose caller is not at hand.
func (r *run) waitForResume(ctx context.Context, pending protocol.PendingApproval) (answer, error) {
	if pending.OperationType != protocol.OpCapability {
		return answer{}, needsResume{pending}
	}
	// The run's own goroutine is inside an operation meanwhile, and leaves its state alone.
	r.relay.mu.Lock()
	defer r.relay.mu.Unlock()
	call := &waitingCall{id: pending.OperationID, replies: make(chan reply), closed: make(chan struct{})}
	r.relay.waiting.Store(call)
	defer close(call.closed)
	if err := r.suspendInFlight(ctx, pending); err != nil {
		return answer{}, err
	}

	s := r.space.service
	var given reply
	var err error
	select {
	case given = <-call.replies:
	case <-ctx.Done():
		err = errors.New("the call or its operation ended")
	case <-s.calls.closing:
		err = errShutdown
	}
	if failure := r.space.runHistory.CancelWait(ctx, r.id, s.ownerID); failure != nil && err == nil {
		err = fmt.Errorf("the answer could not be recorded: %w", failure)
	}
	r.relay.listener = given.listener
	if given.listener != nil && given.listener.observer.Started != nil {
		given.listener.observer.Started(r.state)
	}
	return given.answer, err
}

// suspendInFlight records the question, and returns the run with it to the present listener.
func (r *run) suspendInFlight(ctx context.Context, pending protocol.PendingApproval) error {
	asking := encode(approvalEvent(pending))
	if len(asking.json) > r.budget.bytesLeft {
		return fmt.Errorf("the question does not fit in the run's %d MiB of events", protocol.MaxRunEventBytes>>20)
	}
	waiting := r.state
	waiting.Status, waiting.PendingApproval = protocol.RunAwaitingApproval, &pending
	if err := r.space.runHistory.SuspendRun(ctx, waiting, protocol.Message{}, asking.json); err != nil {
		return fmt.Errorf("the question could not be recorded: %w", err)
	}
	r.budget.bytesLeft -= len(asking.json)
	r.state.Events = append(r.state.Events, asking.Event)
	if leaving := r.relay.listener; leaving != nil {
		if leaving.observer.Event != nil {
			leaving.observer.Event(asking.Event)
		}
		waiting.Events = slices.Clone(r.state.Events)
		leaving.end(waiting, nil)
	}
	r.relay.listener = nil
	return nil
}

// Resume answers the approval that a run waits for, and goes on with the run as
// Space.Run does. Only the first answer counts; another is a CONFLICT.
func (rs Runs) Resume(
	ctx context.Context, spaceID, runID string, approval protocol.Approval, observer Observer,
) (protocol.Run, error) {
	if err := (protocol.Resumption{Approval: approval}).Validate(); err != nil {
		return protocol.Run{}, err
	}
	done, err := rs.service.admit()
	if err != nil {
		return protocol.Run{}, err
	}
	defer done()
	record, err := rs.find(ctx, spaceID, runID)
	if err != nil {
		return protocol.Run{}, err
	}
	given := answer{approval, rs.caller.KeyID}
	switch pending := record.PendingApproval; {
	case pending == nil:
		return protocol.Run{}, protocol.Errorf(protocol.CodeConflict,
			"run %s is %s, and waits for no approval", runID, record.Status)
	case pending.OperationID != given.OperationID:
		return protocol.Run{}, protocol.Errorf(protocol.CodeConflict,
			"run %s waits for an answer on operation %q, not on %q", runID, pending.OperationID, given.OperationID)
	case pending.OperationType == protocol.OpCapability:
		return rs.resumeInFlight(ctx, runID, given, observer)
	}
	target, err := rs.service.Space(ctx, rs.caller, spaceID)
	if err != nil {
		return protocol.Run{}, err
	}
	return target.resumeStored(ctx, record, given, observer)
}

func (rs Runs) resumeInFlight(
	ctx context.Context, runID string, given answer, observer Observer,
) (protocol.Run, error) {
	for _, r := range rs.service.runs.withID(runID) {
		if call := r.relay.waiting.Load(); call != nil && call.id == given.OperationID {
			next := newListener(observer)
			select {
			case call.replies <- reply{given, next}:
				return next.await(ctx, r.cancel)
			case <-call.closed:
			}
		}
	}
	return protocol.Run{}, explainLateAnswer(store.ErrNotFound, runID, given)
}

func (sp *space) resumeStored(
	ctx context.Context, record store.Run, given answer, observer Observer,
) (protocol.Run, error) {
	if err := sp.runHistory.LoadEvents(ctx, &record); err != nil {
		return protocol.Run{}, err
	}
	remaining, err := sp.runHistory.RemainingOperations(ctx, record.ID, given.OperationID)
	if err != nil {
		return protocol.Run{}, explainLateAnswer(err, record.ID, given)
	}
	r := sp.newRun(record.Run, observer)
	r.state.Status, r.state.PendingApproval, r.answer = protocol.RunRunning, nil, &given.Approval
	for _, event := range r.state.Events {
		r.budget.add(event)
	}
	r.budget.cost.Store(quota.AnswerCopies * record.EventBytes)
	return r.start(ctx, remaining, func(ctx context.Context) error {
		// The answer is audited in the same transaction, so only the one that counts is.
		entry := sp.service.audit.Stamp(sp.id, given.auditEntry(r.auditEntry(remaining.Operations[0])))
		return explainLateAnswer(sp.runHistory.ResumeRun(ctx, sp.service.ownerID, entry), r.id, given)
	})
}

func explainLateAnswer(err error, runID string, given answer) error {
	if errors.Is(err, store.ErrNotFound) {
		return protocol.Errorf(protocol.CodeConflict,
			"operation %q of run %s has been answered already, or the run was cancelled", given.OperationID, runID)
	}
	return err
}

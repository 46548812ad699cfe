package space

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// runOperation judges an operation, records the decision, and then starts it and waits. The operation's own
// failure is in the event. An error means that the run cannot go on, and the event is then nil unless it began.
func (r *run) runOperation(ctx context.Context, operation protocol.Operation) (*protocol.Event, error) {
	sp := r.space
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	decision, err := r.judge(ctx, operation)
	if err != nil {
		return nil, err
	}

	// A command is recorded before it runs. A path is judged only once the guest has resolved its links.
	err = decision.Err()
	if operation.Path == "" && operation.Type != protocol.OpMessage {
		sp.auditDecision(r.auditEntry(operation), err)
	}
	event := &protocol.Event{Type: protocol.EventType(operation.Type), OperationID: operation.ID, Path: operation.Path}
	if err == nil {
		err = r.dispatch(ctx, operation, event)
	}
	if operation.Path != "" {
		sp.auditDecision(r.auditEntry(operation), err)
	}

	if denied, ok := errors.AsType[policy.Denial](err); ok {
		return deniedEvent(operation, denied), nil
	}
	event.Timestamp = store.Now()
	if err != nil {
		return event, r.describeFailure(ctx, event, err)
	}
	event.Success = event.ExitCode == 0 && event.Exception == nil && !event.TimedOut
	return event, nil
}

// judge asks the policy, and then whoever can approve if the policy says so (approval.go).
// If the run must wait for Resume, the error is a needsResume.
func (r *run) judge(ctx context.Context, operation protocol.Operation) (policy.Decision, error) {
	ask := func() policy.Decision { return r.space.askPolicy(operation) }
	if answer := r.answer; answer != nil { // the run was resumed here
		r.answer = nil
		return applyAnswer(ask(), *answer), nil
	}
	return r.space.decide(ctx, ask, operation, r.auditEntry(operation), r.approver())
}

// askPolicy returns the policy's decision on an operation. Package files judges the paths.
func (sp *space) askPolicy(operation protocol.Operation) policy.Decision {
	switch operation.Type {
	case protocol.OpShell:
		line, env := commandLine(operation), sp.callersEnv(operation.Env)
		// No rule sees streamed input, so a shell that would run it counts as a terminal.
		if operation.OpenStdin && policy.RunsInput(line, env) {
			if decision := sp.policy().Terminal(); decision.Verdict != policy.Allow {
				return decision
			}
		}
		if operation.Session != "" || operation.FromSession != "" {
			return sp.policy().ShellInSession(line, operation.Input(), env)
		}
		return sp.policy().ShellWithInput(line, operation.Input(), env)
	case protocol.OpCode:
		if languageOf(operation) == wire.Bash {
			return sp.policy().ShellInSession(operation.Code, "", sp.callersEnv(nil))
		}
		return sp.policy().Code(languageOf(operation))
	}
	return policy.Decision{Verdict: policy.Allow}
}

// dispatch has a case for each type of operation, which fills in the event.
func (r *run) dispatch(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	switch operation.Type {
	case protocol.OpMessage:
		return nil
	case protocol.OpShell:
		return r.shell(ctx, operation, event)
	case protocol.OpCode:
		return r.code(ctx, operation, event)
	}
	err := r.fileOperation(ctx, operation, event)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		event.Details = detailsOf(refusal.Reason)
	}
	return err
}

func (r *run) fileOperation(ctx context.Context, operation protocol.Operation, event *protocol.Event) error {
	fs, err := r.space.fs(r.guest, operation.User)
	if err != nil {
		return err
	}
	switch operation.Type {
	case protocol.OpCreateFile:
		content, err := operation.Encoding.Decode(operation.Content)
		if err != nil {
			return err
		}
		options := guestclient.WriteOptions{Overwrite: operation.Overwrite}
		event.BytesWritten, err = fs.Write(ctx, operation.Path, bytes.NewReader(content), options)
		if wire.HasReason(err, wire.Exists) && !operation.Overwrite {
			return &wire.Error{
				Reason:  wire.Exists,
				Message: operation.Path + " already exists; set overwrite to true to replace it, or use editFile",
			}
		}
		return err
	case protocol.OpReadFile:
		file, err := fs.Read(ctx, operation.Path, operation.Encoding)
		event.Content, event.Encoding, event.Size = file.Content, file.Encoding, file.Size
		return err
	case protocol.OpEditFile:
		err := fs.Edit(ctx, operation.Path, operation.Edits)
		if err == nil {
			event.EditsApplied = len(operation.Edits)
		}
		return err
	case protocol.OpDeleteFile:
		return fs.Remove(ctx, operation.Path, false)
	}
	return fmt.Errorf("operation %q is not supported", operation.Type)
}

// describeFailure puts an operation's error in its event, and returns what keeps the run from going on, if anything.
func (r *run) describeFailure(ctx context.Context, event *protocol.Event, err error) (interruption error) {
	event.OutOfMemory = event.OutOfMemory || errors.Is(err, guestclient.ErrOutOfMemory)
	// When a space ends, its guest may go before ctx has heard of it.
	interruption = causeOr(r.space.life, context.Cause(ctx))
	if interruption == nil && errors.Is(err, guestclient.ErrGone) {
		interruption = err
	}
	switch {
	case errors.Is(interruption, context.Canceled):
		err = errCancelled
	case interruption != nil:
		err = interruption
	}
	event.Error = cmp.Or(output.Clip(err.Error()), "the operation failed, and the sandbox gave no reason")
	return interruption
}

func deniedEvent(operation protocol.Operation, denied policy.Denial) *protocol.Event {
	return &protocol.Event{
		Type: protocol.EventPolicyDenied, Timestamp: store.Now(),
		OperationID: operation.ID, OperationType: operation.Type,
		Rule: denied.Rule, Reason: output.Clip(denied.Reason), Suggestion: output.Clip(denied.Suggestion),
	}
}

func (r *run) auditEntry(operation protocol.Operation) protocol.AuditEntry {
	return protocol.AuditEntry{
		Action: string(operation.Type), Target: cmp.Or(commandLine(operation), operation.Code, operation.Path),
		User: operation.User, RunID: r.id, OperationID: operation.ID,
	}
}

// timeoutOf is bounded again here, since the policy may have changed while the run waited.
func (sp *space) timeoutOf(operation protocol.Operation) time.Duration {
	rules := sp.policy()
	return min(cmp.Or(time.Duration(operation.Timeout)*time.Millisecond, rules.DefaultTimeout()), rules.MaxTimeout())
}

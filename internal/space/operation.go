package space

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// operate carries out one operation if the decision allows it. Its failure is in
// the event; interruption is set only when the run cannot go on.
func (r *run) operate(ctx context.Context, operation protocol.Operation, decision policy.Decision) (event protocol.Event, interruption error) {
	event = protocol.Event{Type: protocol.EventType(operation.Type), OperationID: operation.ID, Path: operation.Path}
	err := refuse(decision)
	// A command is audited before it runs, and a path once its links have been judged.
	if operation.Type != protocol.OpMessage && operation.Path == "" {
		r.space.auditRequest(r.auditEntry(operation), err)
	}
	if err == nil {
		err = r.dispatch(ctx, operation, &event)
	}
	if operation.Path != "" {
		r.space.auditRequest(r.auditEntry(operation), err)
	}
	if denied, ok := errors.AsType[denial](err); ok {
		return denied.event(operation), nil
	}
	event.Timestamp = store.Now()
	if err == nil {
		event.Success = event.ExitCode == 0 && event.Exception == nil && !event.TimedOut
		return event, nil
	}
	event.OutOfMemory = event.OutOfMemory || errors.Is(err, guestclient.ErrOutOfMemory)
	// When a space ends, its guest may go before ctx has heard of it.
	if interruption = orCause(r.space.life, context.Cause(ctx)); interruption == nil && errors.Is(err, guestclient.ErrGone) {
		interruption = err
	}
	switch {
	case errors.Is(interruption, context.Canceled):
		err = errCancelled
	case interruption != nil:
		err = interruption
	}
	event.Error = clip(err.Error())
	if event.Error == "" {
		event.Error = "the operation failed, and the sandbox gave no reason"
	}
	return event, interruption
}

func (r *run) dispatch(ctx context.Context, operation protocol.Operation, event *protocol.Event) (err error) {
	files := r.space.files(r.guest)
	switch operation.Type {
	case protocol.OpMessage:
		return nil
	case protocol.OpShell:
		return r.shell(ctx, operation, event)
	case protocol.OpCode:
		return r.code(ctx, operation, event)
	case protocol.OpCreateFile:
		content, err := operation.Encoding.Decode(operation.Content)
		if err != nil {
			return err
		}
		event.BytesWritten, err = files.write(ctx, operation.Path, bytes.NewReader(content), guestclient.WriteOptions{Overwrite: operation.Overwrite})
		if declinedFor(err, wire.Exists) && !operation.Overwrite {
			return fmt.Errorf("%s already exists; set overwrite to true to replace it, or use editFile", operation.Path)
		}
		return err
	case protocol.OpReadFile:
		file, err := files.readEncoded(ctx, operation.Path, operation.Encoding)
		event.Content, event.Encoding, event.Size = file.Content, file.Encoding, file.Size
		return err
	case protocol.OpEditFile:
		if err = files.edit(ctx, operation.Path, operation.Edits); err == nil {
			event.EditsApplied = len(operation.Edits)
		}
		return err
	case protocol.OpDeleteFile:
		return files.remove(ctx, operation.Path, false)
	}
	return fmt.Errorf("operation %q is not supported", operation.Type)
}

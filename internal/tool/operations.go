package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// runOperation runs one operation. Its error says why that was not run, or did not finish.
func (r Runner) runOperation(
	ctx context.Context, operation protocol.Operation, observer space.Observer,
) (event protocol.Event, _ error) {
	run, err := r.Space.Run(ctx, protocol.Message{Operations: []protocol.Operation{operation}},
		space.Observer{Output: observer.Output, Approve: observer.Approve})
	if err != nil {
		return event, &protocol.Error{Code: protocol.CodeOf(err), Message: argumentError(err.Error()).Error()}
	}
	for _, each := range run.Events {
		switch each.Type {
		case protocol.EventPolicyDenied:
			return each, errors.New(strings.TrimSuffix("denied by the policy: "+each.Reason+"; "+each.Suggestion, "; "))
		case protocol.EventError:
			return event, argumentError(each.Message)
		case protocol.EventType(operation.Type):
			event = each
		}
	}
	switch {
	case event.Error != "":
		return event, argumentError(event.Error)
	case event.Type == "":
		return event, fmt.Errorf("the run is %s", run.Status)
	}
	return event, nil
}

// argumentError strips the operation's index from a message about one of its fields, which leaves the name of
// the tool's argument.
func argumentError(message string) error {
	return errors.New(strings.TrimPrefix(strings.TrimPrefix(message, "operations[0]."), "operations[0]: "))
}

// timeout is in milliseconds, rounded up, since zero asks for the policy's.
func (r Runner) timeout(requested time.Duration) int64 {
	requested = cmp.Or(requested, r.Timeout)
	return (min(requested, cmp.Or(r.MaxTimeout, requested)) + time.Millisecond - 1).Milliseconds()
}

// commandResult follows the output of a command or a cell with what else its event has to say.
func commandResult(ctx context.Context, event protocol.Event, err error, parts ...string) Result {
	for _, remark := range []struct {
		applies bool
		text    string
	}{
		{event.OutOfMemory, "[ran out of memory]"},
		{event.DiskFull, "[the disk is full]"},
		{event.KernelRestarted, "[the kernel restarted, so earlier variables and imports are gone]"},
		{event.SessionRestarted, "[the session had restarted, so its earlier directory and variables were gone]"},
		{len(event.BlockedHosts) > 0, "[the network refused: " + strings.Join(event.BlockedHosts, ", ") + "]"},
	} {
		if remark.applies {
			parts = append(parts, remark.text)
		}
	}
	if err != nil {
		parts = append(parts, failure(ctx, err).Text)
	}
	return Result{
		Text: cmp.Or(joinLines(parts...), "[no output]"), Failed: err != nil || !event.Success,
		Code: protocol.CodeOf(err), BlockedHosts: event.BlockedHosts,
	}
}

func writeFile(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	event, err := runner.runOperation(ctx, protocol.Operation{
		Type: protocol.OpCreateFile, Path: call.Path, Content: call.Content, Overwrite: true,
	}, observer)
	if err != nil {
		return failure(ctx, err)
	}
	return Result{Text: fmt.Sprintf("Wrote %d bytes to %s.", event.BytesWritten, call.Path)}
}

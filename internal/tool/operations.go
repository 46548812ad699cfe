package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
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

// commandResult formats the event of a command or a cell for a model. more follows its output.
func commandResult(ctx context.Context, event protocol.Event, err error, more ...string) Result {
	parts := []string{event.Stdout}
	if event.Stderr != "" {
		parts = append(parts, "[stderr]", event.Stderr)
	}
	parts = append(parts, more...)
	for _, remark := range []struct {
		applies bool
		text    string
	}{
		{event.OutOfMemory, "[ran out of memory]"},
		{event.DiskFull, "[the disk is full]"},
		{event.Truncated, "[some output was too large to keep]"},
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

func runShell(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	if call.Background && call.Session != "" {
		return failure(ctx, errors.New(
			"background cannot go with session; leave one out, or end the session's command with >log 2>&1 &"))
	}
	if call.Background {
		return runner.startProcess(ctx, call, observer)
	}
	event, err := runner.runOperation(ctx, protocol.Operation{
		Type: protocol.OpShell, Command: call.Command, Session: call.Session, Timeout: runner.timeout(call.Timeout),
	}, observer)
	var ending string
	switch {
	case event.TimedOut:
		ending = "[timed out and was killed; give a longer timeout, or set background if it is a server]"
	case err == nil:
		ending = fmt.Sprintf("[exit code %d]", event.ExitCode)
	}
	return commandResult(ctx, event, err, ending)
}

func executePython(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	event, err := runner.runOperation(ctx, protocol.Operation{
		Type: protocol.OpCode, Code: call.Code, Timeout: runner.timeout(0),
	}, observer)
	var more []string
	var images []Image
	for _, bundle := range event.Results {
		if image, ok := imageIn(bundle); ok && len(images) < maxImages {
			images = append(images, image)
			more = append(more, "[an image]")
		} else {
			plain, _ := bundle["text/plain"].(string)
			more = append(more, plain)
		}
	}
	if failed := event.Exception; failed != nil {
		more = append(more, failed.Traceback)
		if !strings.Contains(failed.Traceback, failed.Name) {
			more = append(more, failed.Name+": "+failed.Value)
		}
	}
	if event.TimedOut {
		more = append(more, "[timed out and was interrupted; give a server or a long job to run_shell]")
	}
	result := commandResult(ctx, event, err, more...)
	result.Images = images
	return result
}

func imageIn(bundle protocol.CellResult) (Image, bool) {
	for _, mimeType := range imageTypes {
		if image, ok := decodeImage(bundle[mimeType]); ok {
			return image, true
		}
	}
	return Image{}, false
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

func readFile(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	operation := protocol.Operation{Type: protocol.OpReadFile, Path: call.Path}
	if slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp"}, strings.ToLower(path.Ext(call.Path))) {
		operation.Encoding = protocol.Base64
	}
	event, err := runner.runOperation(ctx, operation, observer)
	switch {
	case err != nil && strings.Contains(err.Error(), "not UTF-8 text"):
		// Its advice is an argument that this tool lacks.
		return failure(ctx, fmt.Errorf("%s is not UTF-8 text; read it with execute_python", call.Path))
	case err != nil:
		return failure(ctx, err)
	case operation.Encoding != protocol.Base64:
		return Result{Text: cmp.Or(event.Content, "[the file is empty]")}
	}
	image, ok := decodeImage(event.Content)
	if !ok {
		return failure(ctx,
			fmt.Errorf("%s is not the image that its name suggests; read it with execute_python", call.Path))
	}
	return Result{Text: "[an image]", Images: []Image{image}}
}

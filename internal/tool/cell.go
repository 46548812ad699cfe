package tool

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

func executePython(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	if call.ForkFrom != "" {
		if err := runner.forkContext(ctx, call, observer); err != nil {
			return failure(ctx, adviseOnKernels(err))
		}
	}
	printed := newPrinted(runner.MaxText)
	event, err := runner.runOperation(ctx, protocol.Operation{
		Type: protocol.OpCode, Code: call.Code, Language: call.Language, Context: call.Context,
		Timeout: runner.timeout(call.Timeout),
	}, printed.observing(observer))

	shown := cellText{limit: runner.MaxText}
	if len(event.Outputs) == 0 || printed.overflowed() {
		shown.parts = append(shown.parts, printed.text())
		for _, bundle := range event.Results {
			shown.addResult(bundle)
		}
	} else {
		shown.addInOrder(event)
	}
	parts := shown.parts
	if failed := event.Exception; failed != nil {
		text := failed.Traceback
		if !strings.Contains(text, failed.Name) {
			text = joinLines(text, failed.Name+": "+failed.Value)
		}
		parts = append(parts, render(text, runner.MaxText/2))
	}
	if call.ForkFrom != "" {
		parts = append(parts,
			fmt.Sprintf("[the context %s now exists; leave out fork_from to go on in it]", call.Context))
	}
	if event.Truncated && !printed.overflowed() {
		parts = append(parts, "[some output was too large to keep]")
	}
	if event.TimedOut {
		parts = append(parts, "[timed out and was interrupted; give a longer timeout, or give a server to run_shell]")
	}
	return runner.withImages(ctx, commandResult(ctx, event, adviseOnKernels(err), parts...), shown.images...)
}

func (r Runner) forkContext(ctx context.Context, call Call, observer space.Observer) error {
	switch {
	case call.Context == "":
		return errors.New("fork_from needs context, the name of the new copy")
	case !slices.Contains([]string{"", "python", "python3", "py"}, strings.ToLower(call.Language)):
		return errors.New("only Python's variables can be copied; leave out fork_from or language")
	}
	_, err := r.Space.ForkKernel(ctx, call.ForkFrom, call.Context, observer.Approve)
	return err
}

// adviseOnKernels replaces advice that a model cannot follow.
func adviseOnKernels(err error) error {
	if err == nil {
		return nil
	}
	if reason, _, found := strings.Cut(err.Error(), "stop one with DELETE"); found {
		return errors.New(reason + "end a Python one by running there: import os; os._exit(0)")
	}
	return err
}

// render takes memory only for limit bytes, though a move of the cursor can stand for many blanks.
func render(output string, limit int) string {
	screen := termtext.NewScreen(limit)
	screen.Write(output)
	return screen.Text(limit)
}

// cellText gathers what a cell shows.
type cellText struct {
	limit  int
	parts  []string
	images []Image
}

func (c *cellText) addInOrder(event protocol.Event) {
	afterStderr := false
	for _, output := range event.Outputs {
		text := joinLines(render(output.Text, c.limit))
		isResult := output.Index != nil && *output.Index >= 0 && *output.Index < len(event.Results)
		if text == "" && !isResult {
			continue
		}
		if afterStderr || output.Type == "stderr" {
			c.parts = append(c.parts, "["+output.Type+"]")
		}
		c.parts, afterStderr = append(c.parts, text), output.Type == "stderr"
		if isResult {
			c.addResult(event.Results[*output.Index])
		}
	}
}

func (c *cellText) addResult(bundle protocol.CellResult) {
	found, isImage := imageIn(bundle)
	plain, hasText := bundle["text/plain"].(string)
	switch {
	case isImage && len(c.images) < maxImages:
		c.images, plain = append(c.images, found), "[an image]"
	case isImage:
		plain = fmt.Sprintf("[an image that is not shown, since a result has %d at most]", maxImages)
	case !hasText && len(bundle) > 0:
		plain = "[a result with no text, as " + strings.Join(slices.Sorted(maps.Keys(bundle)), " and ") + "]"
	}
	c.parts = append(c.parts, render(plain, c.limit))
}

func imageIn(bundle protocol.CellResult) (Image, bool) {
	for _, mimeType := range imageTypes {
		encoded, _ := bundle[mimeType].(string)
		data, err := base64.StdEncoding.DecodeString(encoded)
		if found, ok := sniffImage(data); ok && err == nil {
			return found, true
		}
	}
	return Image{}, false
}

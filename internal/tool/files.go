package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

func editFile(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
	edit := protocol.Edit{OldContent: call.OldText, NewContent: call.NewText, ReplaceAll: call.ReplaceAll}
	_, err := runner.runOperation(ctx, protocol.Operation{
		Type: protocol.OpEditFile, Path: call.Path, Edits: []protocol.Edit{edit},
	}, observer)
	if err != nil {
		result := failure(ctx, err)
		result.Text = strings.NewReplacer(
			"edits[0]: oldContent", "old_text", "edits[0].oldContent", "old_text",
			"set replaceAll", "set replace_all", "createFile with overwrite", "write_file",
		).Replace(result.Text)
		return result
	}
	return Result{Text: "Edited " + call.Path + "."}
}

func searchFiles(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	if call.Pattern == "" && call.Glob == "" {
		return failure(ctx, errors.New("give a pattern to find lines, a glob to find files, or both"))
	}
	found, err := runner.Space.SearchFiles(ctx, protocol.Search{
		Path: call.Path, Pattern: call.Pattern, Glob: call.Glob, All: call.All,
	})
	if err != nil {
		return failure(ctx, err)
	}
	var skipped, more string
	if len(found.Skipped) > 0 {
		names := termtext.Line(joinWithin(found.Skipped, ", ", noteBytes))
		skipped = "[not searched, as vendored or unreadable: " + names + "]"
	}
	var lines []string
	room := runner.MaxText - len(skipped) - noteBytes
	for _, match := range found.Matches {
		line := termtext.Line(match.Path)
		if match.Line > 0 {
			line += fmt.Sprintf(":%d:%s", match.Line, termtext.Block(match.Text))
		}
		if room -= len(line) + 1; room < 0 {
			break
		}
		lines = append(lines, line)
	}
	if found.Truncated || room < 0 {
		more = "[the search stopped here; narrow it with path or glob]"
	}
	return Result{Text: joinLines(cmp.Or(joinLines(lines...), "[no matches]"), more, skipped)}
}

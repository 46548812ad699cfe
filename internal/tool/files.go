package tool

import (
	"cmp"
	"context"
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

func listFiles(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	entries, err := runner.Space.ListFiles(ctx, cmp.Or(call.Path, "."), call.Recursive)
	if err != nil {
		return failure(ctx, err)
	}
	lines := make([]string, len(entries))
	for i, entry := range entries {
		ending := fmt.Sprintf(" (%d bytes)", entry.Size)
		switch entry.Type {
		case protocol.TypeDirectory:
			ending = "/"
		case protocol.TypeSymlink:
			ending = " (a link)"
		}
		lines[i] = termtext.Line(entry.Path) + ending // a name may hold a line break
	}
	return Result{Text: cmp.Or(strings.Join(lines, "\n"), "[the directory is empty]")}
}

package files

import (
	"bytes"
	"context"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// Edit applies all the edits, in order, or none.
func (f FS) Edit(ctx context.Context, path string, edits []protocol.Edit) error {
	if _, err := f.locate(ctx, path, use{access: policy.Write}); err != nil {
		return err
	}
	select {
	case f.Editing <- struct{}{}:
		defer func() { <-f.Editing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	content, err := f.readAll(ctx, path, "change it with a shell command")
	if err != nil {
		return err
	}
	for i, edit := range edits {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		old, replacement := []byte(edit.OldContent), []byte(edit.NewContent)
		switch count := bytes.Count(content, old); {
		case count == 0:
			return protocol.Errorf(protocol.CodeConflict,
				"edits[%d]: oldContent was not found in %s, so nothing was changed; "+
					"read the file and give its exact text, white space included", i, path)
		case count > 1 && !edit.ReplaceAll:
			return protocol.Errorf(protocol.CodeConflict,
				"edits[%d]: oldContent was found %d times in %s, so nothing was changed; "+
					"include more of the text around it, or set replaceAll", i, count, path)
		case len(content)+count*(len(replacement)-len(old)) > maxInlineBytes:
			return protocol.Errorf(protocol.CodeTooLarge,
				"edits[%d] would take %s over the limit of %d MiB, so nothing was changed; use a shell command",
				i, path, maxInlineBytes>>20)
		}
		content = bytes.ReplaceAll(content, old, replacement)
	}
	_, err = f.Write(ctx, path, bytes.NewReader(content), guestclient.WriteOptions{Overwrite: true})
	return err
}

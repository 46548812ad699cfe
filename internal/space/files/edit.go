package files

import (
	"bytes"
	"context"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

var lf, crlf = []byte("\n"), []byte("\r\n")

// Edit applies all the edits, in order, or none. Old text with no CR in it matches either kind of line end.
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
		searched := content
		if !strings.Contains(edit.OldContent, "\r") {
			searched = bytes.ReplaceAll(content, crlf, lf)
		}
		switch count := bytes.Count(searched, []byte(edit.OldContent)); {
		case count == 0:
			return protocol.Errorf(protocol.CodeConflict,
				"edits[%d]: oldContent was not found in %s, so nothing was changed; "+
					"read the file and give its exact text, white space included", i, path)
		case count > 1 && !edit.ReplaceAll:
			return protocol.Errorf(protocol.CodeConflict,
				"edits[%d]: oldContent was found %d times in %s, so nothing was changed; "+
					"include more of the text around it, or set replaceAll", i, count, path)
		}
		if content = replace(content, searched, edit); len(content) > maxInlineBytes {
			return protocol.Errorf(protocol.CodeTooLarge,
				"edits[%d] would take %s over the limit of %d MiB, so nothing was changed; use a shell command",
				i, path, maxInlineBytes>>20)
		}
	}
	_, err = f.Write(ctx, path, bytes.NewReader(content), guestclient.WriteOptions{Overwrite: true})
	return err
}

// replace applies an edit to content wherever it matches in searched, which is content with or without the CR of
// each CRLF. It gives up once the result is over maxInlineBytes.
func replace(content, searched []byte, edit protocol.Edit) (edited []byte) {
	old, plain := []byte(edit.OldContent), []byte(edit.NewContent)
	withCRLF := bytes.ReplaceAll(bytes.ReplaceAll(plain, crlf, lf), lf, crlf)
	hasCRLF := len(searched) < len(content)
	// at is the offset in content of what is left of searched.
	at := 0
	advance := func(n int) {
		for _, b := range searched[:n] {
			if content[at] != b {
				at++
			}
			at++
		}
		searched = searched[n:]
	}
	// lineEnd is the offset of the LF that decides, which is the match's next or else the file's last.
	lineEnd, lastEnd := -1, bytes.LastIndexByte(content, '\n')
	for len(edited) <= maxInlineBytes {
		start, found := at, bytes.Index(searched, old)
		if found < 0 {
			return append(edited, content[at:]...)
		}
		advance(found)
		edited = append(edited, content[start:at]...)
		if at > lastEnd {
			lineEnd = lastEnd
		} else if at > lineEnd {
			lineEnd = at + bytes.IndexByte(content[at:], '\n')
		}
		if hasCRLF && bytes.HasSuffix(content[:lineEnd+1], crlf) {
			edited = append(edited, withCRLF...)
		} else {
			edited = append(edited, plain...)
		}
		advance(len(old))
	}
	return edited
}

package space

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxInlineBytes bounds a file that is held in memory, to be edited or sent as JSON.
	maxInlineBytes = protocol.MaxMessageBytes

	streamingHint = "download it from GET /v1/spaces/{id}/files/{path} with Accept: application/octet-stream"
)

// files is the only way to a guest's file calls. Operations, file routes and
// archive entries all pass through it, and every path through locate.
type files struct {
	space *space
	guest *guest.Client
	// rawNames admits the names that an archive can hold and JSON cannot. Such
	// a path must be absolute and clean.
	rawNames bool
}

// locate judges a caller's path, and returns the one to give to the guest.
func (f files) locate(path string) (string, error) {
	if f.rawNames {
		text := strings.ToValidUTF8(path, "?")
		if clean, err := protocol.CleanPath(text); err == nil && clean == text {
			return path, nil
		}
	}
	return protocol.CleanPath(path)
}

func (f files) stat(ctx context.Context, path string) (wire.FileInfo, error) {
	path, err := f.locate(path)
	if err != nil {
		return wire.FileInfo{}, err
	}
	return f.guest.Stat(ctx, path)
}

func (f files) list(ctx context.Context, path string, recursive bool, visit func(wire.FileInfo) error) error {
	path, err := f.locate(path)
	if err != nil {
		return err
	}
	return f.guest.List(ctx, path, recursive, visit)
}

func (f files) open(ctx context.Context, path string) (io.ReadCloser, wire.FileInfo, error) {
	path, err := f.locate(path)
	if err != nil {
		return nil, wire.FileInfo{}, err
	}
	return f.guest.Read(ctx, path)
}

func (f files) write(ctx context.Context, path string, content io.Reader, options guest.WriteOptions) (int64, error) {
	path, err := f.locate(path)
	if err != nil {
		return 0, err
	}
	source := &upload{content: content}
	written, err := f.guest.Write(ctx, path, source, options)
	if err != nil && source.failure != nil {
		err = source.failure
	}
	return written, err
}

// An upload remembers why its content failed. The guest sees only that the
// content stopped, and its complaint about that may arrive first.
type upload struct {
	content io.Reader
	failure error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.failure = err
	}
	return n, err
}

func (f files) mkdir(ctx context.Context, path string, mode fs.FileMode) error {
	path, err := f.locate(path)
	if err != nil {
		return err
	}
	return f.guest.Mkdir(ctx, path, mode)
}

func (f files) symlink(ctx context.Context, path, target string) error {
	path, err := f.locate(path)
	if err != nil {
		return err
	}
	return f.guest.Symlink(ctx, path, target)
}

func (f files) remove(ctx context.Context, path string, recursive bool) error {
	path, err := f.locate(path)
	if err != nil {
		return err
	}
	return f.guest.Remove(ctx, path, recursive)
}

// read returns a whole file. For one that is too large, its error ends with instead.
func (f files) read(ctx context.Context, path, instead string) ([]byte, error) {
	reader, info, err := f.open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if info.Size > maxInlineBytes {
		return nil, protocol.Errorf(protocol.CodeTooLarge, "%s is %d bytes, over the limit of %d MiB; %s", path, info.Size, maxInlineBytes>>20, instead)
	}
	content := make([]byte, info.Size)
	_, err = io.ReadFull(reader, content)
	return content, err
}

func (f files) readEncoded(ctx context.Context, path string, encoding protocol.Encoding) (protocol.File, error) {
	if encoding = cmp.Or(encoding, protocol.UTF8); encoding != protocol.UTF8 && encoding != protocol.Base64 {
		return protocol.File{}, protocol.Invalid("encoding", "must be %q or %q, not %.80q", protocol.UTF8, protocol.Base64, encoding)
	}
	content, err := f.read(ctx, path, streamingHint)
	if err != nil {
		return protocol.File{}, err
	}
	file := protocol.File{Path: path, Size: int64(len(content)), Encoding: encoding}
	switch {
	case encoding == protocol.Base64:
		file.Content = base64.StdEncoding.EncodeToString(content)
	case utf8.Valid(content):
		file.Content = string(content)
	default:
		return protocol.File{}, protocol.Errorf(protocol.CodeValidation, "%s is not UTF-8 text; read it with encoding %q", path, protocol.Base64)
	}
	return file, nil
}

// edit applies all the edits, in order, or none. A space's edits take turns,
// so that none undoes another.
func (f files) edit(ctx context.Context, path string, edits []protocol.Edit) error {
	select {
	case f.space.editing <- struct{}{}:
		defer func() { <-f.space.editing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	content, err := f.read(ctx, path, "change it with a shell command")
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
			return protocol.Errorf(protocol.CodeConflict, "edits[%d]: oldContent was not found in %s, so nothing was changed; read the file and give its exact text, white space included", i, path)
		case count > 1 && !edit.ReplaceAll:
			return protocol.Errorf(protocol.CodeConflict, "edits[%d]: oldContent was found %d times in %s, so nothing was changed; include more of the text around it, or set replaceAll", i, count, path)
		case len(content)+count*(len(replacement)-len(old)) > maxInlineBytes:
			return protocol.Errorf(protocol.CodeTooLarge, "edits[%d] would take %s over the limit of %d MiB, so nothing was changed; use a shell command", i, path, maxInlineBytes>>20)
		}
		content = bytes.ReplaceAll(content, old, replacement)
	}
	_, err = f.write(ctx, path, bytes.NewReader(content), guest.WriteOptions{Overwrite: true})
	return err
}

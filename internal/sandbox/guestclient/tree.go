package guestclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

// ListOptions adjust List.
type ListOptions struct {
	Recursive bool
	// Inline asks for the content of small files too. Any file may still come without.
	Inline bool
	// Prune names the directories that come without their content.
	Prune []string
}

// List visits the files, directories and links in a directory, sorted by name,
// each directory before its content, and again as Unreadable if it may not be listed. Every Path that it passes
// is clean and stays inside. visit may call the client, must bound the count, and must not keep a Content.
func (f Files) List(ctx context.Context, path string, options ListOptions, visit func(wire.Entry) error) error {
	call, err := f.client.open(ctx, f.request(wire.List, wire.File{
		Path: path, Recursive: options.Recursive, Inline: options.Inline, Prune: options.Prune,
	}))
	if err != nil {
		return err
	}
	defer call.close()
	for entries := wire.NewEntryReader(&replyReader{call: call}); ; {
		entry, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, wire.ErrBadEntry):
			return f.client.abandon(err)
		case err != nil:
			return err
		case !fs.ValidPath(strings.ToValidUTF8(entry.Path, "?")) || entry.Path == ".":
			return f.client.abandon(errors.New("it listed a path outside the directory"))
		}
		if err := f.client.checkFile(entry.FileInfo); err != nil {
			return err
		}
		if err := visit(entry); err != nil {
			return err
		}
	}
}

// A replyReader gives a call's data, and io.EOF at its result.
type replyReader struct {
	call   *call
	unread []byte
}

func (r *replyReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		kind, payload, err := r.call.receive()
		switch {
		case err != nil:
			return 0, err
		case kind == wire.KindResult:
			return 0, io.EOF
		case kind != wire.KindData || len(payload) == 0:
			return 0, r.call.unexpected(kind)
		}
		r.unread = payload
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Unpack stores entries below a directory, in order, and returns how many. Each
// file must be Inline. It may stop with no error at any entry, and does at one that fails
// or would follow a link below the directory. Write, Mkdir or Symlink can take that one.
func (f Files) Unpack(ctx context.Context, path string, entries []wire.Entry) (stored int, err error) {
	call, err := f.client.open(ctx, f.request(wire.Unpack, wire.File{Path: path, Sync: f.client.durable.Load()}))
	if err != nil {
		return 0, err
	}
	uploaded := call.upload(&entryEncoder{entries: entries}, call.abort)
	err = call.finish(&stored, nil)
	call.close()
	<-uploaded
	if err == nil && (stored < 0 || stored > len(entries)) {
		return 0, f.client.abandon(errors.New("it stored another number of entries than it was sent"))
	}
	return stored, err
}

// An entryEncoder reads as its entries, encoded.
type entryEncoder struct {
	entries []wire.Entry
	encoded bytes.Buffer
}

func (e *entryEncoder) Read(p []byte) (int, error) {
	for ; len(e.entries) > 0 && e.encoded.Len() < len(p); e.entries = e.entries[1:] {
		e.encoded.Write(e.entries[0].Append(e.encoded.AvailableBuffer()))
	}
	return e.encoded.Read(p)
}

package files

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"path"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A batch is sent once it has reached either of these.
const (
	maxBatchEntries = 1024
	maxBatchBytes   = 1 << 20
)

// A batch writes entries below one directory, many to a call.
//
// It judges an entry as if no link lay between the directory and it, and the
// guest stops at one for which that is untrue. That entry then takes the path
// of a single file, which resolves its links and judges it again. So a batch
// holds its entries until the guest has answered.
type batch struct {
	files FS
	root  location

	pending []wire.Entry
	// size counts the bytes that pending holds.
	size int

	// written is the size of the files stored, and left has the entries that the policy refused.
	written int64
	left    omissions
}

// add queues an entry, unless the policy refuses it. One that is too large to hold is written at once.
func (b *batch) add(ctx context.Context, info wire.FileInfo, content io.Reader) error {
	if err := b.files.judgeListed(b.root, info, policy.Write); err != nil {
		return err
	}
	if err := b.files.Policy.FileSize(info.Size).Err(); err != nil {
		return err
	}
	if info.Size > wire.MaxInline || len(info.Target) > wire.MaxPath {
		if err := b.flush(ctx); err != nil {
			return err
		}
		return b.writeAlone(ctx, info, content)
	}
	entry := wire.Entry{FileInfo: info, Inline: true, Content: make([]byte, info.Size)}
	if _, err := io.ReadFull(content, entry.Content); err != nil {
		return err
	}
	b.pending = append(b.pending, entry)
	b.size += len(entry.Path) + len(entry.Target) + len(entry.Content)
	if len(b.pending) < maxBatchEntries && b.size < maxBatchBytes {
		return nil
	}
	return b.flush(ctx)
}

// flush writes the pending entries. After a failure it drops the rest.
func (b *batch) flush(ctx context.Context) error {
	rest := b.pending
	defer clear(rest)
	b.pending, b.size = b.pending[:0], 0
	for window := len(rest); len(rest) > 0; {
		sent := rest[:min(window, len(rest))]
		stored, err := b.files.Guest.Unpack(ctx, b.root.real, sent)
		if err != nil {
			return err
		}
		for _, entry := range sent[:stored] {
			b.written += entry.Size
		}
		rest, window = rest[stored:], 2*window
		if stored < len(sent) {
			err := b.left.absorb(rest[0].Path, b.writeAlone(ctx, rest[0].FileInfo, bytes.NewReader(rest[0].Content)))
			if err != nil {
				return err
			}
			// The next may stop too, and sending all the rest each time would be quadratic.
			rest, window = rest[1:], 1
		}
	}
	return nil
}

// writeAlone writes one entry at once, with calls of its own.
func (b *batch) writeAlone(ctx context.Context, entry wire.FileInfo, content io.Reader) error {
	name := path.Join(b.root.named, entry.Path)
	switch entry.Mode.Type() {
	case fs.ModeDir:
		_, err := b.files.mkdir(ctx, name, entry.Mode.Perm())
		return err
	case fs.ModeSymlink:
		return b.files.symlink(ctx, name, entry.Target)
	}
	if b.files.ReplaceLinks {
		if found, _ := b.files.Guest.Describe(ctx, name); found.Info.Target != "" {
			if err := b.files.Remove(ctx, name, false); err != nil {
				return err
			}
		}
	}
	size, err := b.files.Write(ctx, name, content, guestclient.WriteOptions{
		Overwrite: true, Force: true, Mode: entry.Mode, ModTime: entry.ModTime,
	})
	b.written += size
	return err
}

// Package files is the only way to a guest's file calls, and holds each to the space's policy.
//
// Operations, file routes and archive entries all pass through an FS. Every path
// goes through locate, or through judgeListed below a directory that did.
//
// Only the host reads and writes tar. It and the guest exchange binary entries, with the content
// of small files inline, since a call for each file costs many times what a small file does.
// So the guest needs no copy of the policy, and stays small.
package files

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxInlineBytes bounds a file that is held in memory, to be edited or sent as JSON.
	maxInlineBytes = protocol.MaxMessageBytes

	// StreamingHint tells a caller how to get a file that is too large for JSON.
	StreamingHint = "download it from GET /v1/spaces/{id}/files/{path} with Accept: application/octet-stream"
)

// An FS is a space's files, for one request.
type FS struct {
	Guest  guestclient.Files
	Policy *policy.Policy
	// Workdir is the space's, from which relative paths and rules start.
	Workdir string
	// Absolute returns the absolute path that a caller's path stands for.
	Absolute func(ctx context.Context, given string) (string, error)
	// Editing is the space's semaphore of one, so that no edit undoes another.
	Editing chan struct{}
	// ReplaceLinks makes a file in an archive take the place of a link, where it would be written through it.
	ReplaceLinks bool

	// rawNames admits the names that an archive can hold and JSON cannot. Such
	// a path must be absolute and clean.
	rawNames bool
}

// Open returns a reader of exactly the size that it describes, which must be closed.
func (f FS) Open(ctx context.Context, path string) (io.ReadCloser, wire.FileInfo, error) {
	at, err := f.locate(ctx, path, use{access: policy.Read})
	if err != nil {
		return nil, wire.FileInfo{}, err
	}
	content, info, err := f.Guest.Read(ctx, at.named)
	if err != nil {
		return nil, info, err
	}
	if err := f.Policy.FileSize(info.Size).Err(); err != nil {
		_ = content.Close() // it only ends the call
		return nil, info, err
	}
	return content, info, nil
}

// Write stores content, all or nothing.
func (f FS) Write(
	ctx context.Context, path string, content io.Reader, options guestclient.WriteOptions,
) (int64, error) {
	at, err := f.locate(ctx, path, use{access: policy.Write})
	if err != nil {
		return 0, err
	}
	if strings.HasSuffix(path, "/") {
		return 0, &wire.Error{Reason: wire.IsDirectory, Message: path + " names a directory; add the file's own name"}
	}
	source := &upload{content: content, rules: f.Policy}
	written, err := f.Guest.Write(ctx, at.named, source, options)
	if err != nil && source.failure != nil {
		err = source.failure
	}
	return written, err
}

// An upload holds its content to the policy's size, and remembers why it
// failed. The guest sees only that the content stopped, and its complaint
// about that may arrive first.
type upload struct {
	content io.Reader
	rules   *policy.Policy
	size    int64
	failure error
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	u.size += int64(n)
	err = cmp.Or(u.rules.FileSize(u.size).Err(), err)
	if err != nil && !errors.Is(err, io.EOF) {
		u.failure = err
	}
	return n, err
}

// Mkdir makes a directory and its parents, unless it exists.
func (f FS) Mkdir(ctx context.Context, path string) (protocol.MadeDirectory, error) {
	made := protocol.MadeDirectory{Path: displayPath(path)}
	at, err := f.locate(ctx, path, use{access: policy.Write, isDir: true})
	if err == nil {
		made.Created, err = f.Guest.EnsureDir(ctx, at.named)
	}
	return made, err
}

func (f FS) mkdir(ctx context.Context, path string, mode fs.FileMode) (location, error) {
	at, err := f.locate(ctx, path, use{access: policy.Write, isDir: true})
	if err != nil {
		return at, err
	}
	return at, f.Guest.Mkdir(ctx, at.named, mode)
}

func (f FS) symlink(ctx context.Context, path, target string) error {
	at, err := f.locate(ctx, path, use{access: policy.Write, ofLink: true})
	if err != nil {
		return err
	}
	return f.Guest.Symlink(ctx, at.named, target)
}

// Remove deletes nothing unless the policy lets it delete all.
func (f FS) Remove(ctx context.Context, path string, recursive bool) error {
	isDir := false
	if named, err := f.clean(ctx, path); err == nil && f.Policy.HasPathRules() {
		info, err := f.Guest.Stat(ctx, named)
		isDir = err == nil && info.Mode.IsDir()
	}
	at, err := f.locate(ctx, path, use{access: policy.Write, isDir: isDir, ofLink: true})
	if err != nil {
		return err
	}
	if err := f.spareWorkdir(at, "deleted"); err != nil {
		return err
	}
	err = f.Guest.Remove(ctx, at.named, recursive && !isDir)
	if !recursive || !wire.HasReason(err, wire.NotEmpty) {
		return err
	}
	err = f.walk(ctx, path, guestclient.ListOptions{Recursive: true}, func(entry wire.Entry, _ error) error {
		return f.judgeListed(at, entry.FileInfo, policy.Write)
	})
	if err != nil {
		return err
	}
	return f.Guest.Remove(ctx, at.named, true)
}

// readAll returns a whole file. For one that is too large, its error ends with instead.
func (f FS) readAll(ctx context.Context, path, instead string) ([]byte, error) {
	reader, info, err := f.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	if info.Size > maxInlineBytes {
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"%s is %d bytes, over the limit of %d MiB; %s", path, info.Size, maxInlineBytes>>20, instead)
	}
	if err := quota.ReservationFrom(ctx).Reserve(ctx, quota.AnswerCopies*info.Size); err != nil {
		return nil, err
	}
	content := make([]byte, info.Size)
	_, err = io.ReadFull(reader, content)
	return content, err
}

// Read returns a file that is small enough to be sent as JSON.
func (f FS) Read(ctx context.Context, path string, encoding protocol.Encoding) (protocol.File, error) {
	encoding = cmp.Or(encoding, protocol.UTF8)
	if encoding != protocol.UTF8 && encoding != protocol.Base64 {
		return protocol.File{}, protocol.Invalid("encoding",
			"must be %q or %q, not %.80q", protocol.UTF8, protocol.Base64, encoding)
	}
	content, err := f.readAll(ctx, path, StreamingHint)
	if err != nil {
		return protocol.File{}, err
	}
	file := protocol.File{Path: path, Size: int64(len(content)), Encoding: encoding}
	switch {
	case encoding == protocol.Base64:
		file.Content = base64.StdEncoding.EncodeToString(content)
	case utf8.Valid(content):
		// readAll has reserved for text that needs no escapes.
		if err := quota.ReservationFrom(ctx).Reserve(ctx,
			quota.TextCost(content)-quota.AnswerCopies*file.Size); err != nil {
			return protocol.File{}, err
		}
		file.Content = string(content)
	default:
		return protocol.File{}, protocol.Errorf(protocol.CodeValidation,
			"%s is not UTF-8 text; read it with encoding %q", path, protocol.Base64)
	}
	return file, nil
}

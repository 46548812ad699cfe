package space

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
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

	streamingHint = "download it from GET /v1/spaces/{id}/files/{path} with Accept: application/octet-stream"
)

// files is the only way to a guest's file calls. Operations, file routes and
// archive entries all pass through it, and every path through locate, or
// through judgeListed below a directory that did.
type files struct {
	space *space
	guest *guestclient.Client
	rules *policy.Policy
	// rawNames admits the names that an archive can hold and JSON cannot. Such
	// a path must be absolute and clean.
	rawNames bool
}

func (sp *space) files(client *guestclient.Client) files {
	if sp.kind == lasting || sp.kind == detached {
		client.SyncWrites()
	}
	return files{space: sp, guest: client, rules: sp.policy()}
}

func (f files) stat(ctx context.Context, path string) (wire.FileInfo, error) {
	// Some rules tell a directory from a file, and only the answer says which this is.
	at, asDir := f.locate(ctx, path, use{access: policy.Read, isDir: true})
	if asDir != nil {
		var asFile error
		if at, asFile = f.locate(ctx, path, use{access: policy.Read}); asFile != nil {
			return wire.FileInfo{}, asFile
		}
	}
	info, err := f.guest.Stat(ctx, at.named)
	if denied := f.judge(at, "", use{access: policy.Read, isDir: info.Mode.IsDir()}); denied != nil {
		return wire.FileInfo{}, denied
	}
	return info, err
}

// list gives visit each entry, with the denial if the policy withholds it.
func (f files) list(ctx context.Context, path string, options guestclient.ListOptions, visit func(entry wire.Entry, withheld error) error) error {
	at, err := f.locate(ctx, path, use{access: policy.Read, isDir: true})
	if err != nil {
		return err
	}
	seen := 0
	return f.guest.List(ctx, at.named, options, func(entry wire.Entry) error {
		if seen++; seen > maxArchiveEntries {
			return tooManyEntries()
		}
		return visit(entry, f.judgeListed(at, entry.FileInfo, policy.Read))
	})
}

func (f files) open(ctx context.Context, path string) (io.ReadCloser, wire.FileInfo, error) {
	at, err := f.locate(ctx, path, use{access: policy.Read})
	if err != nil {
		return nil, wire.FileInfo{}, err
	}
	content, info, err := f.guest.Read(ctx, at.named)
	if err != nil {
		return nil, info, err
	}
	if err := refuse(f.rules.FileSize(info.Size)); err != nil {
		_ = content.Close() // it only ends the call
		return nil, info, err
	}
	return content, info, nil
}

func (f files) write(ctx context.Context, path string, content io.Reader, options guestclient.WriteOptions) (int64, error) {
	at, err := f.locate(ctx, path, use{access: policy.Write})
	if err != nil {
		return 0, err
	}
	source := &upload{content: content, rules: f.rules}
	written, err := f.guest.Write(ctx, at.named, source, options)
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
	if err = cmp.Or(refuse(u.rules.FileSize(u.size)), err); err != nil && !errors.Is(err, io.EOF) {
		u.failure = err
	}
	return n, err
}

func (f files) mkdir(ctx context.Context, path string, mode fs.FileMode) (location, error) {
	at, err := f.locate(ctx, path, use{access: policy.Write, isDir: true})
	if err != nil {
		return at, err
	}
	return at, f.guest.Mkdir(ctx, at.named, mode)
}

func (f files) symlink(ctx context.Context, path, target string) error {
	at, err := f.locate(ctx, path, use{access: policy.Write, ofLink: true})
	if err != nil {
		return err
	}
	return f.guest.Symlink(ctx, at.named, target)
}

// remove deletes nothing unless the policy lets it delete all.
func (f files) remove(ctx context.Context, path string, recursive bool) error {
	isDir := false
	if named, err := f.clean(path); err == nil && f.rules.HasPathRules() {
		info, err := f.guest.Stat(ctx, named)
		isDir = err == nil && info.Mode.IsDir()
	}
	at, err := f.locate(ctx, path, use{access: policy.Write, isDir: isDir, ofLink: true})
	if err != nil {
		return err
	}
	err = f.guest.Remove(ctx, at.named, recursive && !isDir)
	if !recursive || !declinedFor(err, wire.NotEmpty) {
		return err
	}
	err = f.list(ctx, path, guestclient.ListOptions{Recursive: true}, func(entry wire.Entry, _ error) error {
		return f.judgeListed(at, entry.FileInfo, policy.Write)
	})
	if err != nil {
		return err
	}
	return f.guest.Remove(ctx, at.named, true)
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
	if err := quota.ReservationFrom(ctx).Reserve(ctx, quota.AnswerCopies*info.Size); err != nil {
		return nil, err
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
		// read has reserved for text that needs no escapes.
		if err := quota.ReservationFrom(ctx).Reserve(ctx, quota.TextCost(content)-quota.AnswerCopies*file.Size); err != nil {
			return protocol.File{}, err
		}
		file.Content = string(content)
	default:
		return protocol.File{}, protocol.Errorf(protocol.CodeValidation, "%s is not UTF-8 text; read it with encoding %q", path, protocol.Base64)
	}
	return file, nil
}

// edit applies all the edits, in order, or none. A space's edits take turns,
// so that none undoes another.
func (f files) edit(ctx context.Context, path string, edits []protocol.Edit) error {
	if _, err := f.locate(ctx, path, use{access: policy.Write}); err != nil {
		return err
	}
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
	_, err = f.write(ctx, path, bytes.NewReader(content), guestclient.WriteOptions{Overwrite: true})
	return err
}

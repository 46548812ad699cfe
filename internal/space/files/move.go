package files

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Move moves nothing unless the policy allows all that would move, under both its old path and its new one.
func (f FS) Move(ctx context.Context, move protocol.Move) error {
	moving := use{access: policy.Write, ofLink: true}
	needsDir, isFile := strings.HasSuffix(move.Target, "/"), false
	if named, err := f.clean(ctx, move.Source); err == nil && (needsDir || f.Policy.HasPathRules()) {
		found, err := f.Guest.Describe(ctx, named)
		moving.isDir = err == nil && found.Info.Mode.IsDir() && found.Info.Target == ""
		isFile = err == nil && !moving.isDir
	}
	from, err := f.locate(ctx, move.Source, moving)
	if err != nil {
		return err
	}
	to, err := f.locate(ctx, move.Target, moving)
	if err != nil {
		return err
	}
	if err := f.spareWorkdir(from, "moved"); err != nil {
		return err
	}
	if needsDir && isFile {
		return &wire.Error{
			Reason:  wire.NotDirectory,
			Message: move.Target + " names a directory; give the whole new path, with the file's own name",
		}
	}
	if moving.isDir && f.Policy.HasPathRules() {
		if err := f.judgeContent(ctx, move.Source, from, to); err != nil {
			return err
		}
	}
	err = f.Guest.Move(ctx, from.named, to.named, move.Overwrite)
	if wire.HasReason(err, wire.Exists) && !move.Overwrite {
		return &wire.Error{
			Reason:  wire.Exists,
			Message: move.Target + " already exists; give the whole new path, or set overwrite to true to replace it",
		}
	}
	return err
}

// judgeContent decides on all that a directory holds, at both ends of its move.
func (f FS) judgeContent(ctx context.Context, dir string, from, to location) error {
	return f.walk(ctx, dir, guestclient.ListOptions{Recursive: true}, func(entry wire.Entry, _ error) error {
		for _, end := range []location{from, to} {
			if err := f.judgeListed(end, entry.FileInfo, policy.Write); err != nil {
				return err
			}
		}
		if entry.Unreadable { // a rename would take its content along unjudged
			return &wire.Error{Reason: wire.Denied, Message: fmt.Sprintf(
				"%q may not be listed, so the policy cannot judge what it holds; make it readable, as with chmod u+rX",
				path.Join(from.named, entry.Path))}
		}
		return nil
	})
}

package files

import (
	"context"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A Watch follows the changes in a directory.
type Watch struct {
	guest *guestclient.Watch
	files FS
	at    location
	// shown is the directory in the caller's form.
	shown string
}

// Watch returns once every later change will be seen. The watch lasts until ctx ends, or until Close.
func (f FS) Watch(ctx context.Context, dir string, recursive bool) (*Watch, error) {
	at, err := f.locate(ctx, dir, use{access: policy.Read, isDir: true})
	if err != nil {
		return nil, err
	}
	guest, err := f.Guest.Watch(ctx, at.named, recursive)
	if err != nil {
		return nil, err
	}
	at.real = guest.Path
	return &Watch{guest: guest, files: f, at: at, shown: displayPath(dir)}, nil
}

// Follow hands receive each change that the policy of that moment does not withhold. It returns the one that took
// the directory itself away.
func (w *Watch) Follow(
	current func() *policy.Policy, receive func(protocol.FileChange) error,
) (protocol.FileChange, error) {
	last, err := w.guest.Follow(func(change wire.Change) error {
		w.files.Policy = current()
		if w.files.judge(w.at, string(change.Path), use{access: policy.Read, isDir: change.IsDir}) != nil {
			return nil //nolint:nilerr // as in a listing, it is left out
		}
		return receive(w.describe(change))
	})
	return w.describe(last), err
}

func (w *Watch) describe(change wire.Change) protocol.FileChange {
	return protocol.FileChange{
		Type: protocol.ChangeType(change.Type), Path: childPath(w.shown, string(change.Path)),
		IsDirectory: change.IsDir,
	}
}

// Close ends the watch.
func (w *Watch) Close() { w.guest.Close() }

package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/files"
	"github.com/agent-spaces/spaces/protocol"
)

// A Watch follows the changes in a directory. It does not keep its space awake, since nothing changes in an idle one.
type Watch struct {
	space  *space
	watch  *files.Watch
	cancel context.CancelCauseFunc
}

// Watch returns once every later change will be seen. The watch lasts until ctx ends, and must be closed.
func (f Files) Watch(ctx context.Context, dir string, recursive bool) (*Watch, error) {
	ctx, cancel := f.space.within(ctx)
	watch, err := withFS(ctx, f, "watchFiles", dir, func(fs files.FS) (*files.Watch, error) {
		return fs.Watch(ctx, dir, recursive)
	})
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return &Watch{f.space, watch, cancel}, nil
}

// Follow hands receive each change, and returns the one that took the directory itself away.
func (w *Watch) Follow(receive func(protocol.FileChange) error) (protocol.FileChange, error) {
	sp := w.space
	last, err := w.watch.Follow(sp.policy, receive)
	if errors.Is(err, guestclient.ErrGone) && sp.life.Err() == nil {
		return last, protocol.Errorf(protocol.CodeConflict,
			"the watch has ended, since space %s was paused or its sandbox stopped; watch again", sp.id)
	}
	return last, sp.explain(err)
}

// Close ends the watch.
func (w *Watch) Close() {
	w.watch.Close()
	w.cancel(nil)
}

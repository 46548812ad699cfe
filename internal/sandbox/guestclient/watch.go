package guestclient

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A watch takes at most changesPerBurst changes in each burstTime. Those that the policy withholds reach no
// reader who could slow the guest.
const (
	changesPerBurst = 2000
	burstTime       = 100 * time.Millisecond
)

// A Watch follows the changes in a directory.
type Watch struct {
	// Path is the directory's, with its links resolved.
	Path string
	call *call
}

// Watch returns once every later change will be seen. The watch lasts until ctx ends, or until Close.
func (f Files) Watch(ctx context.Context, dir string, recursive bool) (*Watch, error) {
	call, err := f.client.open(ctx, f.request(wire.Watch, wire.File{Path: dir, Recursive: recursive}))
	if err != nil {
		return nil, err
	}
	var resolved []byte
	kind, payload, err := call.receive()
	switch {
	case err != nil:
	case kind != wire.KindItem:
		err = call.unexpected(kind)
	default:
		err = call.decode(payload, &resolved)
	}
	if err != nil {
		call.close()
		return nil, err
	}
	call.noTimeout.Store(true)
	_ = call.conn.SetReadDeadline(time.Time{}) // receive sees an abort that this has undone
	return &Watch{Path: path.Join("/", truncate(string(resolved), wire.MaxPath)), call: call}, nil
}

// Follow hands receive each change, whose Path is clean and stays inside the directory. It returns the one that
// took the directory itself away.
func (w *Watch) Follow(receive func(wire.Change) error) (last wire.Change, err error) {
	count, burstBegan := 0, time.Now()
	err = w.call.finish(&last, func(kind wire.Kind, payload []byte) error {
		if kind != wire.KindItem {
			return w.call.unexpected(kind)
		}
		count++
		if count%changesPerBurst == 0 {
			if err := sleep(w.call.ctx, burstTime-time.Since(burstBegan)); err != nil {
				return err
			}
			burstBegan = time.Now()
		}
		var change wire.Change
		if err := w.call.decode(payload, &change); err != nil {
			return err
		}
		if !isPossible(change) {
			return w.call.client.abandon(errors.New("it reported a change that cannot be"))
		}
		return receive(change)
	})
	if last.Type != wire.Renamed {
		last.Type = wire.Removed
	}
	return wire.Change{Type: last.Type, IsDir: true}, err
}

func isPossible(change wire.Change) bool {
	name := strings.ToValidUTF8(string(change.Path), "?")
	return len(change.Path) <= wire.MaxPath && fs.ValidPath(name) && name != "." && !strings.ContainsRune(name, 0) &&
		slices.Contains([]string{wire.Created, wire.Written, wire.Removed, wire.Renamed, wire.ModeChanged}, change.Type)
}

// Close ends the watch.
func (w *Watch) Close() { w.call.close() }

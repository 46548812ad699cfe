// Package keylock is a mutex for each key, whose wait a context can cancel.
package keylock

import (
	"context"
	"sync"
)

// A Table holds the keys that are in use. Its zero value is ready.
type Table[Key comparable] struct{ held sync.Map }

// Lock blocks until the caller holds the key's lock, or until ctx ends.
func (t *Table[Key]) Lock(ctx context.Context, key Key) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := t.held.LoadOrStore(key, mine)
		if !taken {
			return func() {
				t.held.Delete(key)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

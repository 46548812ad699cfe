package datadir

import "sync"

// A Trash deletes trees in the background, one at a time. They must lie in a
// scratch directory, whose sweep takes what is left. Its zero value is ready.
type Trash struct {
	mu sync.Mutex
	// last is closed once all that was discarded so far is gone.
	last chan struct{}
	// Remove is RemoveTree if it is nil.
	Remove func(path string) error
}

// Discard returns at once.
func (t *Trash) Discard(path string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	earlier, done, remove := t.last, make(chan struct{}), t.Remove
	if remove == nil {
		remove = RemoveTree
	}
	t.last = done
	go func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		_ = remove(path) // the sweep tries again
	}()
}

// Wait returns once all that was discarded before it is gone, and reports whether any of that was still there.
func (t *Trash) Wait() (waited bool) {
	t.mu.Lock()
	last := t.last
	t.mu.Unlock()
	if last == nil {
		return false
	}
	select {
	case <-last:
		return false
	default:
		<-last
		return true
	}
}

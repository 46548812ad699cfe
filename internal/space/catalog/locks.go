package catalog

import "sync"

// locks keep an image from being removed between its look-up and the
// start of its space. Each image has its own, so a removal delays no other's.
type locks struct {
	mu sync.Mutex
	// changed is broadcast when an image loses its last holder, or a removal ends.
	changed sync.Cond
	// holders counts, by image, the sandboxes that are starting or stopping and belong to no live space.
	holders  map[string]int
	removing map[string]bool
	// removals counts those that have ended, any of which may outdate a look-up.
	removals uint64
}

func newLocks() *locks {
	l := &locks{holders: map[string]int{}, removing: map[string]bool{}}
	l.changed.L = &l.mu
	return l
}

// lookUp calls find until no removal has come between it and take, which is called under the mutex.
func (l *locks) lookUp(find func() (id string, err error), take func(id string)) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		before := l.removals
		l.mu.Unlock()
		id, err := find()
		l.mu.Lock()
		if err != nil {
			return "", err
		}
		for l.removing[id] {
			l.changed.Wait()
		}
		if l.removals == before {
			take(id)
			return id, nil
		}
	}
}

// findAndHold keeps the image that find returns until release.
func (l *locks) findAndHold(find func() (id string, err error)) (string, error) {
	return l.lookUp(find, func(id string) { l.holders[id]++ })
}

// hold keeps the image of a live space until release.
func (l *locks) hold(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders[id]++
}

func (l *locks) release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holders[id]--
	if l.holders[id] == 0 {
		delete(l.holders, id)
		l.changed.Broadcast()
	}
}

// beginRemoval has findAndHold wait for the image that find returns, until endRemoval.
func (l *locks) beginRemoval(find func() (id string, err error)) (string, error) {
	return l.lookUp(find, func(id string) { l.removing[id] = true })
}

func (l *locks) endRemoval(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.removing, id)
	l.removals++
	l.changed.Broadcast()
}

func (l *locks) awaitHolders(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.holders[id] > 0 {
		l.changed.Wait()
	}
}

func (l *locks) isRemoving(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.removing[id]
}

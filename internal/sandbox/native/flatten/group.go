//go:build linux

package flatten

import "sync"

// maxWalkers bounds the goroutines of a walk. Some only wait for their subdirectories.
const maxWalkers = 8

// A group writes one directory's subdirectories, several at once. A later
// snapshot is mostly link calls, which the kernel serialises only within a directory.
type group struct {
	// walkers is a semaphore that all groups of a walk share.
	walkers chan struct{}
	running sync.WaitGroup
	failure sync.Once
	err     error
}

// start runs write in a new goroutine if there is room for one, and else in this.
func (g *group) start(write func() error) error {
	select {
	case g.walkers <- struct{}{}:
	default:
		return write()
	}
	g.running.Go(func() {
		defer func() { <-g.walkers }()
		if err := write(); err != nil {
			g.failure.Do(func() { g.err = err })
		}
	})
	return nil
}

// wait returns the first error of the goroutines.
func (g *group) wait() error {
	g.running.Wait()
	return g.err
}

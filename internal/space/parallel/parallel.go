// Package parallel does the same work for many spaces, a few at a time.
package parallel

import "golang.org/x/sync/errgroup"

const limit = 8

// Each calls do for every item, and returns the first error.
func Each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

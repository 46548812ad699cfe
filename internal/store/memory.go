package store

import (
	"context"

	"github.com/agent-spaces/spaces/internal/policy/quota"
)

// reserveFor adds to the context's reservation the memory for some copies of a value, whose size a query
// gives. Call it before reading the value, so that no connection is held while it waits for memory.
func (s *Store) reserveFor(ctx context.Context, copies int64, name string, args ...any) error {
	hold := quota.ReservationFrom(ctx)
	if hold == nil {
		return nil
	}
	size, err := queryOne(ctx, s, func(r row) (size int64, err error) {
		err = r.Scan(&size)
		return size, err
	}, name, args...)
	if err != nil {
		return ignoreNotFound(err) // the read will find that too
	}
	return hold.Reserve(ctx, copies*size)
}

package store

import (
	"context"
	"errors"
	"fmt"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/agent-spaces/spaces/protocol"
)

// ErrDiskFull is what a caller is told of a write that SQLite had no room for.
// Such an error is an ErrUnavailable too, since the same write works later.
var ErrDiskFull = protocol.Errorf(protocol.CodeAtCapacity,
	"the disk that holds the database is full; free some, or destroy spaces")

// Spare is space that has been preallocated on the database's disk. Each method
// frees some of it, and reports whether it could.
type Spare interface {
	Spend() bool
	// SpendLast may also free the last part, which Spend keeps for removals.
	SpendLast() bool
}

// UseSpare lets writes go on for a while on a full disk. Call it before any other method.
func (s *Store) UseSpare(spare Spare) {
	if db, ok := s.db.(*sqlite); ok {
		db.spare = spare
	}
}

type removalKey struct{}

// forRemoval marks a write that leads to free space, and so may use the last of the spare.
func forRemoval(ctx context.Context) context.Context {
	return context.WithValue(ctx, removalKey{}, true)
}

// retryWhenFull retries a write, which must be atomic, while the disk is full and some of the spare is left.
func (s *sqlite) retryWhenFull(ctx context.Context, write func() error) error {
	for {
		err := write()
		if !isFull(err) {
			return err
		}
		if s.spare == nil || !s.spare.Spend() && (ctx.Value(removalKey{}) == nil || !s.spare.SpendLast()) {
			return diskFull{err}
		}
	}
}

func isFull(err error) bool {
	failure, ok := errors.AsType[*driver.Error](err)
	return ok && (failure.Code() == codes.SQLITE_FULL || failure.Code() == codes.SQLITE_IOERR_SHMSIZE)
}

type diskFull struct{ cause error }

func (d diskFull) Error() string   { return fmt.Sprintf("%v (%v)", ErrDiskFull, d.cause) }
func (d diskFull) Unwrap() []error { return []error{ErrDiskFull, ErrUnavailable} }

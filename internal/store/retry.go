package store

import (
	"context"
	"errors"
	"time"
)

const retryInterval = 200 * time.Millisecond

// RetryWhileUnavailable repeats a write for as long as the database is away, until ctx ends.
// A write that failed so may have happened, so it must be harmless to repeat.
func RetryWhileUnavailable(ctx context.Context, write func() error) error {
	for {
		err := write()
		if !errors.Is(err, ErrUnavailable) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryInterval):
		}
	}
}

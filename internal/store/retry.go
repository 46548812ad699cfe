package store

import (
	"context"
	"errors"
	"time"
)

const retryInterval = 200 * time.Millisecond

// RetryWhileUnavailable retries a write for as long as it fails with ErrUnavailable, or until ctx ends.
// Such a write may still have been applied, so it must be idempotent.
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

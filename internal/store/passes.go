package store

import (
	"context"
	"time"
)

// A Pass is a temporary credential with the rights of an API key: a session of
// the console, or the one-time code that begins one.
type Pass struct {
	KeyID string
	// Seal is a MAC that ties the pass to the server's admin key, which has no row here. It stops matching
	// when that key changes.
	Seal      string
	ExpiresAt time.Time
}

// CreatePass records a pass under a hash of its secret.
func (s *Store) CreatePass(ctx context.Context, secret string, pass Pass) error {
	return s.transact(ctx, func(exec executor) error {
		// Each new record clears several old ones, so the table needs no sweeper.
		if err := ignoreNotFound(exec("PrunePasses", Now().UnixMicro())); err != nil {
			return err
		}
		return exec("CreatePass", hashSecret(secret), pass.KeyID, pass.Seal, pass.ExpiresAt.UnixMicro())
	})
}

// GetPass returns the pass with this secret, or ErrNotFound if there is none or it has expired.
func (s *Store) GetPass(ctx context.Context, secret string) (Pass, error) {
	return queryOne(ctx, s, scanPass, "GetPass", hashSecret(secret), Now().UnixMicro())
}

// TakePass is GetPass that also deletes the pass. Of callers in any number of processes, one gets it.
func (s *Store) TakePass(ctx context.Context, secret string) (Pass, error) {
	return queryOne(ctx, s, scanPass, "TakePass", hashSecret(secret), Now().UnixMicro())
}

func scanPass(r row) (pass Pass, err error) {
	var expires int64
	err = r.Scan(&pass.KeyID, &pass.Seal, &expires)
	pass.ExpiresAt = timeOf(expires)
	return pass, err
}

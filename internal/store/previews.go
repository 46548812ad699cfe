package store

import (
	"context"
	"time"
)

// A Preview is what the token in a preview URL stands for.
type Preview struct {
	SpaceID   string
	Port      int
	ExpiresAt time.Time
	// KeyID made the preview. Seal is as in Pass.
	KeyID, Seal string
}

// CreatePreview records a preview under a hash of its token.
func (s *Store) CreatePreview(ctx context.Context, token string, preview Preview) error {
	return s.transact(ctx, func(exec executor) error {
		// Each new record clears several old ones, so the table needs no sweeper.
		if err := ignoreNotFound(exec("PrunePreviews", Now().UnixMicro())); err != nil {
			return err
		}
		return exec("CreatePreview", hashSecret(token), preview.SpaceID,
			preview.Port, preview.ExpiresAt.UnixMicro(), preview.KeyID, preview.Seal)
	})
}

// GetPreview returns a token's preview, which may have expired, or ErrNotFound if there is none or its key is revoked.
func (s *Store) GetPreview(ctx context.Context, token string) (Preview, error) {
	return queryOne(ctx, s, scanPreview, "GetPreview", hashSecret(token))
}

func scanPreview(r row) (preview Preview, err error) {
	var expires int64
	err = r.Scan(&preview.SpaceID, &preview.Port, &expires, &preview.KeyID, &preview.Seal)
	preview.ExpiresAt = timeOf(expires)
	return preview, err
}

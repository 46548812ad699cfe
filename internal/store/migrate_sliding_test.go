package store

import (
	"testing"
	"time"
)

func TestAnOlderRowWithTheDefaultLifetimeBeginsToSlide(t *testing.T) {
	atBoth(t, func(t *testing.T, target string) {
		old, ctx, now := openAt(t, target), t.Context(), Now()
		expiries := map[string]*time.Time{
			"default": new(now.Add(12 * time.Hour)), "given": new(now.Add(time.Hour)), "never": nil,
		}
		for id, expiry := range expiries {
			must(t, old.CreateSpace(ctx, Space{ID: id, CreatedAt: now, ExpiresAt: expiry}))
		}
		db := direct(t, old)
		_, err := db.ExecContext(ctx, "ALTER TABLE spaces DROP COLUMN sliding")
		must(t, err)
		migration, err := migrations.ReadFile("migrations/00012_sliding_expiry.sql")
		must(t, err)
		_, err = db.ExecContext(ctx, string(migration))
		must(t, err)
		for id := range expiries {
			if got, err := old.GetSpace(ctx, id); err != nil || got.Sliding != (id == "default") {
				t.Errorf("%s: got %+v, %v", id, got, err)
			}
		}
	})
}

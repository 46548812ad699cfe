-- +goose Up
-- sliding is set for a space that was given no ttlSeconds, whose expires_at moves on as it is used.
ALTER TABLE spaces ADD COLUMN sliding BOOLEAN NOT NULL DEFAULT FALSE;

-- Older rows do not say whether ttlSeconds was given. Exactly 12 hours is taken for the default.
UPDATE spaces SET sliding = TRUE WHERE destroyed_at IS NULL AND expires_at - created_at = 43200000000;

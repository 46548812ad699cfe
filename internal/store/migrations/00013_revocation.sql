-- +goose Up
-- key_id made the preview, and is no foreign key: a key given in the environment has no row.
ALTER TABLE previews ADD COLUMN key_id TEXT NOT NULL DEFAULT '';
ALTER TABLE previews ADD COLUMN seal TEXT NOT NULL DEFAULT '';
-- Who made an older preview was not recorded, so it goes with its space's key.
UPDATE previews SET key_id = COALESCE((SELECT key_id FROM spaces WHERE spaces.id = previews.space_id), '');

-- Each server counts these twice a second.
CREATE INDEX api_keys_revoked ON api_keys (id) WHERE revoked_at IS NOT NULL;

-- name: CreatePreview
INSERT INTO previews (token_hash, space_id, port, expires_at, key_id, seal) VALUES ($1, $2, $3, $4, $5, $6);

-- name: GetPreview
SELECT space_id, port, expires_at, key_id, seal FROM previews
WHERE token_hash = $1 AND NOT EXISTS (SELECT 1 FROM api_keys WHERE api_keys.id = previews.key_id AND revoked_at IS NOT NULL);

-- name: PrunePreviews
DELETE FROM previews
WHERE token_hash IN (SELECT token_hash FROM previews WHERE expires_at <= $1 ORDER BY expires_at LIMIT 8 /* on PostgreSQL: FOR UPDATE SKIP LOCKED */);

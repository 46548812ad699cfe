-- name: CreateKey
INSERT INTO api_keys (id, name, secret_hash, admin, created_at)
VALUES ($1, $2, $3, $4, $5)
ON CONFLICT DO NOTHING;

-- name: KeyBySecret
SELECT id, name, admin, created_at, revoked_at
FROM api_keys
WHERE secret_hash = $1 AND revoked_at IS NULL;

-- name: LiveKey
SELECT id, name, admin, created_at, revoked_at
FROM api_keys
WHERE id = $1 AND revoked_at IS NULL;

-- name: ListKeys
SELECT id, name, admin, created_at, revoked_at
FROM api_keys
ORDER BY created_at, id;

-- name: RevokeKey
UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $2)
WHERE id = $1 OR (name = $1 AND revoked_at IS NULL)
RETURNING id, name, admin, created_at, revoked_at;

-- name: SecondNonAdminKey
SELECT id FROM api_keys WHERE revoked_at IS NULL AND NOT admin LIMIT 1 OFFSET 1;

-- name: KeyIDOfSecret
SELECT id FROM api_keys WHERE secret_hash = $1;

-- name: RevokedKeysIfMore
SELECT id FROM api_keys
WHERE revoked_at IS NOT NULL AND (SELECT COUNT(*) FROM api_keys WHERE revoked_at IS NOT NULL) > $1;

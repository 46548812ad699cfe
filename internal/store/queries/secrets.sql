-- name: CreateAuthority
INSERT INTO authority (only_row, fingerprint, ciphertext) VALUES (1, $1, $2)
ON CONFLICT DO NOTHING;

-- name: GetAuthority
SELECT fingerprint, ciphertext FROM authority;

-- The secrets go with it.
-- name: DeleteAuthority
DELETE /* erases */ FROM authority WHERE fingerprint = $1;

-- name: LockSecretsOfKeyOnPostgres
SELECT pg_advisory_xact_lock(1936744803, hashtext($1));

-- name: PutSecret
INSERT /* erases */ INTO secrets (key_id, name, hosts, header, created_at, updated_at, fingerprint, ciphertext)
SELECT $1, $2, $3, $4, $5, $5, $6, $7
WHERE (SELECT COUNT(*) FROM secrets WHERE key_id = $1 AND name <> $2) < $8
ON CONFLICT (key_id, name) DO UPDATE SET hosts = $3, header = $4, updated_at = $5, fingerprint = $6, ciphertext = $7;

-- name: GetSecret
SELECT name, hosts, header, created_at, updated_at, fingerprint, ciphertext FROM secrets WHERE key_id = $1 AND name = $2;

-- name: ListSecrets
SELECT name, hosts, header, created_at, updated_at FROM secrets WHERE key_id = $1;

-- name: DeleteSecret
DELETE /* erases */ FROM secrets WHERE key_id = $1 AND name = $2;

-- name: DeleteSecretsOfRevokedKeys
DELETE /* erases */ FROM secrets WHERE key_id IN (SELECT id FROM api_keys WHERE revoked_at IS NOT NULL);

-- name: LockSnapshotsOfKeyOnPostgres
SELECT pg_advisory_xact_lock(1936744802, hashtext($1));

-- name: CreateSnapshot
INSERT INTO snapshots (id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir, image_env, kind, kernels)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
ON CONFLICT DO NOTHING;

-- name: DeleteSnapshotOverLimit
DELETE FROM snapshots
WHERE id = $1 AND (SELECT COUNT(*) FROM snapshots WHERE key_id = $2 AND name <> '' AND kind <> 'step') > $3;

-- name: UnnameSnapshot
UPDATE snapshots SET name = '', owner_id = $2 WHERE id = $1;

-- name: UnnameBuiltSnapshot
UPDATE snapshots SET name = '' WHERE key_id = $1 AND name = $2 AND name <> '' AND kind = $3;

-- name: TouchSnapshot
UPDATE snapshots SET created_at = $2 WHERE id = $1;

-- name: DeleteSpareSnapshots
DELETE FROM snapshots
WHERE image_id = $1 AND name = '' AND kind IN ('image', 'step')
    AND EXISTS (SELECT 1 FROM snapshots WHERE image_id = $1 AND name <> '');

-- name: DeleteSnapshot
DELETE FROM snapshots WHERE id = $1;

-- name: NamedSnapshot
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir, image_env, kind, kernels
FROM snapshots
WHERE key_id = $1 AND name = $2 AND name <> '';

-- name: SnapshotsOfImage
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir, image_env, kind, kernels
FROM snapshots
WHERE image_id = $1;

-- name: ListSnapshots
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir, image_env, kind, kernels
FROM snapshots
ORDER BY created_at DESC, id DESC;

-- name: CountSnapshots
SELECT COUNT(*) FROM snapshots WHERE key_id = $1 AND name <> '' AND kind <> 'step';

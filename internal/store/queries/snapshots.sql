-- name: LockSnapshotsOfKeyOnPostgres
SELECT pg_advisory_xact_lock(1936744802, hashtext($1));

-- name: CreateSnapshot
INSERT INTO snapshots (id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
ON CONFLICT DO NOTHING;

-- name: DeleteSnapshotOverLimit
DELETE FROM snapshots
WHERE id = $1 AND (SELECT COUNT(*) FROM snapshots WHERE key_id = $2 AND name <> '') > $3;

-- name: UnnameSnapshot
UPDATE snapshots SET name = '', owner_id = $2 WHERE id = $1;

-- name: DeleteSnapshot
DELETE FROM snapshots WHERE id = $1;

-- name: NamedSnapshot
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir
FROM snapshots
WHERE key_id = $1 AND name = $2 AND name <> '';

-- name: SnapshotsOfImage
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir
FROM snapshots
WHERE image_id = $1;

-- name: ListSnapshots
SELECT id, key_id, name, backend, image_id, run_as, size, owner_id, created_at, sudo, home, workdir
FROM snapshots
ORDER BY created_at DESC, id DESC;

-- name: CountSnapshots
SELECT COUNT(*) FROM snapshots WHERE key_id = $1 AND name <> '';

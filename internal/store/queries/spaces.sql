-- name: CreateSpace
INSERT INTO spaces (id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, image_id, run_as, volumes, capabilities, sliding, sudo, home, workdir, image_env, secrets)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22);

-- name: UpdateSpace
UPDATE spaces SET name = $2, description = $3, limits = $4, metadata = $5, expires_at = $6, policy_overrides = $7
WHERE id = $1 AND destroyed_at IS NULL;

-- name: InterruptSpace
UPDATE spaces SET interruption = $2 WHERE id = $1;

-- name: SetFrozen
UPDATE spaces SET frozen = $2 WHERE id = $1;

-- name: DestroySpace
UPDATE spaces SET destroyed_at = COALESCE(destroyed_at, $2), image_env = 'null'
WHERE id = $1;

-- name: EraseEnv
UPDATE /* erases */ spaces SET env = '{}' WHERE id = $1 AND env NOT IN ('{}', 'null');

-- name: GetSpace
SELECT id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, destroyed_at, image_id, run_as, volumes, capabilities, interruption, sliding, sudo, home, workdir, image_env, secrets, frozen,
    EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id AND awake)
FROM spaces
WHERE id = $1;

-- name: LiveSpaces
SELECT id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, destroyed_at, image_id, run_as, volumes, capabilities, interruption, sliding, sudo, home, workdir, image_env, secrets, frozen,
    EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id AND awake)
FROM spaces
WHERE destroyed_at IS NULL AND (created_at, id) < ($1, $2)
ORDER BY created_at DESC, id DESC LIMIT $3;

-- name: LiveSpacesOfKey
SELECT id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, destroyed_at, image_id, run_as, volumes, capabilities, interruption, sliding, sudo, home, workdir, image_env, secrets, frozen,
    EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id AND awake)
FROM spaces
WHERE key_id = $4 AND destroyed_at IS NULL AND (created_at, id) < ($1, $2)
ORDER BY created_at DESC, id DESC LIMIT $3;

-- name: DestroyedSpaces
SELECT id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, destroyed_at, image_id, run_as, volumes, capabilities, interruption, sliding, sudo, home, workdir, image_env, secrets, frozen,
    EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id AND awake)
FROM spaces
WHERE destroyed_at IS NOT NULL AND (created_at, id) < ($1, $2)
ORDER BY created_at DESC, id DESC LIMIT $3;

-- name: DestroyedSpacesOfKey
SELECT id, key_id, name, description, policy, policy_overrides, image, limits, env, metadata, created_at, expires_at, destroyed_at, image_id, run_as, volumes, capabilities, interruption, sliding, sudo, home, workdir, image_env, secrets, frozen,
    EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id AND awake)
FROM spaces
WHERE key_id = $4 AND destroyed_at IS NOT NULL AND (created_at, id) < ($1, $2)
ORDER BY created_at DESC, id DESC LIMIT $3;

-- name: FirstOnImageOfLiveSpaces
SELECT id FROM spaces WHERE destroyed_at IS NULL AND image_id = $1 LIMIT 1;

-- name: CreateLease
INSERT INTO leases (space_id, holder_id, site, awake) VALUES ($1, $2, $3, $4);

-- name: GetLease
SELECT space_id, holder_id, site, awake FROM leases WHERE space_id = $1;

-- name: MoveLease
UPDATE leases SET holder_id = $3 WHERE space_id = $1 AND holder_id = $2;

-- name: SetAwake
UPDATE leases SET awake = $3 WHERE space_id = $1 AND holder_id = $2;

-- name: DeleteLease
DELETE FROM leases WHERE space_id = $1 AND holder_id = $2
  AND NOT EXISTS (SELECT 1 FROM spaces WHERE id = $1 AND destroyed_at IS NULL);

-- name: DestroyedSpacesOfHolder
SELECT space_id FROM leases JOIN spaces ON spaces.id = space_id WHERE holder_id = $1 AND destroyed_at IS NOT NULL;

-- name: LeasesOfHolder
SELECT space_id, holder_id, site, awake FROM leases WHERE holder_id = $1;

-- name: OrphanedLeases
SELECT space_id, holder_id, site, awake FROM leases
WHERE site = $1 AND NOT EXISTS (SELECT 1 FROM replicas WHERE id = holder_id);

-- name: ExpiredSpacesWithoutReplica
SELECT space_id FROM leases JOIN spaces ON spaces.id = space_id
WHERE NOT EXISTS (SELECT 1 FROM replicas WHERE replicas.id = holder_id OR replicas.site = leases.site)
  AND destroyed_at IS NULL AND spaces.expires_at <= $1;

-- name: OwnerOfRunningRun
SELECT owner_id FROM runs WHERE status = 'running' AND status <> 'completed' AND space_id = $1 LIMIT 1;

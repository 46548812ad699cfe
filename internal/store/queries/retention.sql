-- Each takes the oldest $2 records that ended before $1. Events go with their run or task.

-- A run that is running or waiting has no completed_at.
-- name: PruneRuns
DELETE /* erases */ FROM runs
WHERE id IN (
    SELECT id FROM runs WHERE completed_at < $1 ORDER BY completed_at LIMIT $2
    /* on PostgreSQL: FOR UPDATE SKIP LOCKED */
);

-- name: PruneAudit
DELETE /* erases */ FROM audit_entries
WHERE recorded_at IN (SELECT recorded_at FROM audit_entries WHERE recorded_at < $1 ORDER BY recorded_at LIMIT $2);

-- Without the lock, this could delete a failed task that was resumed since it was chosen.
-- name: PruneTasks
DELETE /* erases */ FROM tasks
WHERE id IN (
    SELECT id FROM tasks
    WHERE created_at < $1 AND saved_at < $1 AND status NOT IN ('running', 'interrupted')
    ORDER BY created_at LIMIT $2
    /* on PostgreSQL: FOR UPDATE SKIP LOCKED */
);

-- A lease that is left says that the space's files are too.
-- name: SpacesToPrune
SELECT id FROM spaces
WHERE destroyed_at < $1 AND NOT EXISTS (SELECT 1 FROM leases WHERE space_id = spaces.id)
ORDER BY destroyed_at LIMIT $2 OFFSET $3;

-- name: PruneSpace
DELETE FROM spaces WHERE id = $1 AND destroyed_at IS NOT NULL;

-- A query repeats status <> 'completed' so that it may use the partial index.

-- name: StartRun
INSERT INTO runs (id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at)
VALUES ($1, $2, $3, $4, $5, 'running', $6, $7);

-- Whoever numbers an event holds its run's row, by this or by an UPDATE.
-- name: LockRunOnPostgres
SELECT 1 FROM runs WHERE id = $1 FOR NO KEY UPDATE;

-- name: AppendEvent
INSERT INTO run_events (run_id, ordinal, event)
VALUES ($1, (SELECT COALESCE(MAX(ordinal), 0) + 1 FROM run_events WHERE run_id = $1), $2);

-- name: AppendEventUnlessEnded
INSERT INTO run_events (run_id, ordinal, event)
SELECT id, (SELECT COALESCE(MAX(ordinal), 0) + 1 FROM run_events WHERE run_id = $1), $2
FROM runs
WHERE id = $1 AND completed_at IS NULL;

-- name: DeleteEvents
DELETE FROM run_events WHERE run_id = $1;

-- name: FinishRun
UPDATE runs SET status = $2, completed_at = $3
WHERE id = $1 AND status = 'running';

-- name: GetRun
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at,
    (SELECT COALESCE(SUM(octet_length(event)), 0) FROM run_events WHERE run_id = runs.id)
FROM runs
WHERE id = $1;

-- name: RunEvents
SELECT event FROM run_events WHERE run_id = $1 ORDER BY ordinal;

-- name: ListRuns
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at,
    (SELECT COALESCE(SUM(octet_length(event)), 0) FROM run_events WHERE run_id = runs.id)
FROM runs
WHERE space_id = $1 AND ($2 = '' OR status = $2)
ORDER BY started_at DESC, id DESC
LIMIT $3 OFFSET $4;

-- name: ListRunsNotCompleted
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at,
    (SELECT COALESCE(SUM(octet_length(event)), 0) FROM run_events WHERE run_id = runs.id)
FROM runs
WHERE space_id = $1 AND status = $2 AND status <> 'completed'
ORDER BY started_at DESC, id DESC
LIMIT $3 OFFSET $4;

-- name: AwaitingRuns
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at,
    (SELECT COALESCE(SUM(octet_length(event)), 0) FROM run_events WHERE run_id = runs.id)
FROM runs
WHERE status = 'awaiting_approval' AND ($1 OR key_id = $2)
ORDER BY started_at DESC, id DESC
LIMIT $3 OFFSET $4;

-- name: RunningRuns
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at
FROM runs
WHERE status = 'running' AND status <> 'completed';

-- name: KeyOfRuns
SELECT key_id FROM runs WHERE space_id = $1 LIMIT 1;

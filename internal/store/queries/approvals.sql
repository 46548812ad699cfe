-- Rows are locked in this order: space, wait, run.

-- name: LockSpaceOnPostgres
SELECT 1 FROM spaces WHERE id = $1 FOR NO KEY UPDATE;

-- name: SuspendRun
UPDATE runs SET status = 'awaiting_approval'
WHERE id = $1 AND status = 'running';

-- name: AddWait
INSERT INTO waiting_runs (run_id, space_id, operation_id, approval, remainder, in_flight)
VALUES ($1, $2, $3, $4, $5, $6);

-- name: CancelRunOfDestroyedSpace
UPDATE runs SET status = 'cancelled', completed_at = (SELECT destroyed_at FROM spaces WHERE id = runs.space_id)
WHERE id = $1 AND EXISTS (SELECT 1 FROM spaces WHERE id = runs.space_id AND destroyed_at IS NOT NULL);

-- name: PendingApproval
SELECT approval FROM waiting_runs WHERE run_id = $1;

-- name: RemainderBytes
SELECT octet_length(remainder) FROM waiting_runs WHERE run_id = $1 AND operation_id = $2;

-- name: Remainder
SELECT remainder FROM waiting_runs WHERE run_id = $1 AND operation_id = $2;

-- name: EndWait
DELETE /* erases */ FROM waiting_runs WHERE run_id = $1 AND operation_id = $2;

-- name: ResumeRun
UPDATE runs SET status = 'running', owner_id = $2
WHERE id = $1 AND status = 'awaiting_approval';

-- name: EndWaitsOfRun
DELETE /* erases */ FROM waiting_runs WHERE run_id = $1;

-- name: EndWaitInFlight
DELETE FROM waiting_runs WHERE run_id = $1 AND in_flight = 1;

-- name: ReopenRun
UPDATE runs SET status = 'running' WHERE id = $1 AND status = 'awaiting_approval';

-- name: CancelWaitingRun
UPDATE runs SET status = 'cancelled', completed_at = $2
WHERE id = $1 AND status = 'awaiting_approval';

-- name: EndWaitsOfSpace
DELETE /* erases */ FROM waiting_runs WHERE space_id = $1 AND in_flight = 0;

-- name: CancelWaitingRunsOfSpace
UPDATE runs SET status = 'cancelled', completed_at = $2
WHERE space_id = $1 AND status = 'awaiting_approval' AND status <> 'completed'
  AND id NOT IN (SELECT run_id FROM waiting_runs WHERE space_id = $1);

-- name: RunsWaitingInFlight
SELECT id, space_id, key_id, owner_id, input_id, status, protocol_version, started_at, completed_at
FROM runs
WHERE status = 'awaiting_approval' AND status <> 'completed'
  AND EXISTS (SELECT 1 FROM waiting_runs WHERE run_id = runs.id AND in_flight = 1);

-- name: ClaimRequest
INSERT INTO idempotent_requests (key_id, idempotency_key, fingerprint, owner_id, created_at, space_id, run_id, status, body)
VALUES ($1, $2, $3, $4, $5, '', '', 0, '')
ON CONFLICT (key_id, idempotency_key) DO UPDATE
SET fingerprint = $3, owner_id = $4, created_at = $5, space_id = '', run_id = '', status = 0, body = ''
WHERE idempotent_requests.created_at <= $6;

-- name: AnswerBytes
SELECT octet_length(body) FROM idempotent_requests WHERE key_id = $1 AND idempotency_key = $2;

-- name: GetRequest
SELECT key_id, idempotency_key, fingerprint, owner_id, space_id, run_id, status, body
FROM idempotent_requests
WHERE key_id = $1 AND idempotency_key = $2;

-- name: UpdateRequest
UPDATE idempotent_requests SET space_id = $3, run_id = $4, status = $5, body = $6
WHERE key_id = $1 AND idempotency_key = $2;

-- name: ReleaseRequest
DELETE FROM idempotent_requests
WHERE key_id = $1 AND idempotency_key = $2 AND owner_id = $3 AND status = 0 AND run_id = '';

-- Without the lock, this could delete a record that was claimed anew since it was chosen.
-- name: PruneRequests
DELETE FROM idempotent_requests
WHERE (key_id, idempotency_key) IN (
    SELECT key_id, idempotency_key FROM idempotent_requests WHERE created_at <= $1 ORDER BY created_at LIMIT 8
    /* on PostgreSQL: FOR UPDATE SKIP LOCKED */
);

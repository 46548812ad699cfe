-- name: AppendAudit
INSERT INTO audit_entries (space_id, recorded_at, kind, outcome, entry)
VALUES ($1, $2, $3, $4, $5);

-- name: ListAudit
SELECT entry FROM audit_entries
WHERE space_id = $1 AND ($2 = '' OR kind = $2) AND ($3 = '' OR outcome = $3)
ORDER BY recorded_at DESC
LIMIT $4 OFFSET $5;

-- name: TrimAudit
DELETE FROM audit_entries
WHERE space_id = $1 AND kind = $4 AND outcome = $2 AND recorded_at <= (
    SELECT recorded_at FROM audit_entries
    WHERE space_id = $1 AND kind = $4 AND outcome = $2
    ORDER BY recorded_at DESC
    LIMIT 1 OFFSET $3
);

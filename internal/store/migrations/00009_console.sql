-- +goose Up
-- key_id is no foreign key: a key given in the environment has no row.
CREATE TABLE passes (
    secret_hash TEXT PRIMARY KEY,
    key_id      TEXT NOT NULL,
    seal        TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX passes_by_expiry ON passes (expires_at);

-- Few runs ever wait, so the others pay nothing for this index.
CREATE INDEX runs_awaiting ON runs (status, started_at, id) WHERE status = 'awaiting_approval';

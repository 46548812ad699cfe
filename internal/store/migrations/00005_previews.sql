-- +goose Up
-- space_id is no foreign key: a temporary space has no row.
CREATE TABLE previews (
    token_hash TEXT PRIMARY KEY,
    space_id   TEXT NOT NULL,
    port       INTEGER NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX previews_by_expiry ON previews (expires_at);

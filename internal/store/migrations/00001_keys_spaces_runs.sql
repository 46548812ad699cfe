-- Times are microseconds since 1970, and structured values are JSON text, so
-- that the schema means the same on every database.

-- +goose Up
CREATE TABLE api_keys (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    secret_hash TEXT NOT NULL UNIQUE,
    admin       BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    revoked_at  BIGINT
);
CREATE UNIQUE INDEX api_keys_live_name ON api_keys (name) WHERE revoked_at IS NULL;

-- key_id is no foreign key: a key given in the environment has no row.
CREATE TABLE spaces (
    id           TEXT PRIMARY KEY,
    key_id       TEXT NOT NULL,
    name         TEXT NOT NULL,
    description  TEXT NOT NULL,
    policy       TEXT NOT NULL,
    image        TEXT NOT NULL,
    limits       TEXT NOT NULL,
    env          TEXT NOT NULL,
    metadata     TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    expires_at   BIGINT,
    destroyed_at BIGINT
);
CREATE INDEX spaces_live ON spaces (created_at, id) WHERE destroyed_at IS NULL;
CREATE INDEX spaces_live_of_key ON spaces (key_id, created_at, id) WHERE destroyed_at IS NULL;
CREATE INDEX spaces_destroyed ON spaces (created_at, id) WHERE destroyed_at IS NOT NULL;
CREATE INDEX spaces_destroyed_of_key ON spaces (key_id, created_at, id) WHERE destroyed_at IS NOT NULL;

-- space_id is no foreign key: the space of a one-shot run has no row.
CREATE TABLE runs (
    id               TEXT PRIMARY KEY,
    space_id         TEXT NOT NULL,
    key_id           TEXT NOT NULL,
    owner_id         TEXT NOT NULL,
    input_id         TEXT NOT NULL,
    status           TEXT NOT NULL,
    protocol_version TEXT NOT NULL,
    started_at       BIGINT NOT NULL,
    completed_at     BIGINT
);
CREATE INDEX runs_of_space ON runs (space_id, started_at, id);
-- Nearly every run completes, so this index stays small.
CREATE INDEX runs_not_completed ON runs (status, space_id, started_at, id) WHERE status <> 'completed';

CREATE TABLE run_events (
    run_id  TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    ordinal INTEGER NOT NULL,
    event   TEXT NOT NULL,
    PRIMARY KEY (run_id, ordinal)
);

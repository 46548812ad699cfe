-- +goose Up
-- One row for each POST that came with an Idempotency-Key. It is written before
-- the request runs, and status stays 0 until there is an answer.
CREATE TABLE idempotent_requests (
    key_id          TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    fingerprint     TEXT NOT NULL,
    owner_id        TEXT NOT NULL,
    space_id        TEXT NOT NULL,
    run_id          TEXT NOT NULL,
    status          INTEGER NOT NULL,
    created_at      BIGINT NOT NULL,
    body            TEXT NOT NULL,
    PRIMARY KEY (key_id, idempotency_key)
);
CREATE INDEX idempotent_requests_by_age ON idempotent_requests (created_at);

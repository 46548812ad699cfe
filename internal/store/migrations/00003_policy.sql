-- +goose Up
ALTER TABLE spaces ADD COLUMN policy_overrides TEXT NOT NULL DEFAULT '{}';

-- A run has a row here for as long as it awaits approval.
CREATE TABLE waiting_runs (
    run_id       TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    space_id     TEXT NOT NULL,
    operation_id TEXT NOT NULL,
    approval     TEXT NOT NULL,
    -- The message from the waiting operation on.
    remainder    TEXT NOT NULL
);
CREATE INDEX waiting_runs_of_space ON waiting_runs (space_id);

CREATE TABLE audit_entries (
    space_id    TEXT NOT NULL,
    recorded_at BIGINT NOT NULL,
    kind        TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    entry       TEXT NOT NULL
);
CREATE INDEX audit_entries_of_space ON audit_entries (space_id, recorded_at);

-- +goose Up
-- checkpoint is JSON with a version of its own, and status overrules the one in it.
-- command is empty for a server's task, and else holds the flags of `spaces solve`.
CREATE TABLE tasks (
    id         TEXT PRIMARY KEY,
    key_id     TEXT NOT NULL,
    owner_id   TEXT NOT NULL,
    status     TEXT NOT NULL,
    checkpoint TEXT NOT NULL,
    command    TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX tasks_by_age ON tasks (created_at, id);
CREATE INDEX tasks_of_key ON tasks (key_id, created_at, id);
CREATE INDEX tasks_running ON tasks (owner_id) WHERE status = 'running';

CREATE TABLE task_events (
    task_id TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    ordinal INTEGER NOT NULL,
    event   TEXT NOT NULL,
    PRIMARY KEY (task_id, ordinal)
);

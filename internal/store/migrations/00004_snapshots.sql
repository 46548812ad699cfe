-- +goose Up
-- image is the name that was asked for, and image_id what it stood for then.
ALTER TABLE spaces ADD COLUMN image_id TEXT NOT NULL DEFAULT '';
ALTER TABLE spaces ADD COLUMN run_as TEXT NOT NULL DEFAULT 'agent';
ALTER TABLE spaces ADD COLUMN volumes TEXT NOT NULL DEFAULT 'null';
-- Until now the only image was host, which is its own id.
UPDATE spaces SET image_id = image;

-- A snapshot with an empty name is a fork's, or is on its way out. It is let go
-- once no live space uses it.
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    key_id     TEXT NOT NULL,
    name       TEXT NOT NULL,
    backend    TEXT NOT NULL,
    image_id   TEXT NOT NULL,
    run_as     TEXT NOT NULL,
    size       BIGINT NOT NULL,
    owner_id   TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (key_id, name) WHERE name <> '';
CREATE INDEX snapshots_by_age ON snapshots (created_at, id);
CREATE INDEX snapshots_of_image ON snapshots (image_id);

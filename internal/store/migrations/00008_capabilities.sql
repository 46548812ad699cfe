-- +goose Up
ALTER TABLE spaces ADD COLUMN capabilities TEXT NOT NULL DEFAULT '[]';

-- 1 where a run waits in the middle of an operation, so only its owner can carry it on.
ALTER TABLE waiting_runs ADD COLUMN in_flight INTEGER NOT NULL DEFAULT 0;

-- +goose Up
ALTER TABLE spaces ADD COLUMN sudo BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE spaces ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE spaces ADD COLUMN workdir TEXT NOT NULL DEFAULT '/workspace';
ALTER TABLE snapshots ADD COLUMN sudo BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE snapshots ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE snapshots ADD COLUMN workdir TEXT NOT NULL DEFAULT '/workspace';

-- In older rows root's files are in agent's home.
UPDATE spaces SET sudo = TRUE, home = '/home/agent' WHERE run_as = 'root';
UPDATE snapshots SET sudo = TRUE, home = '/home/agent' WHERE run_as = 'root';

-- +goose Up
-- One row: the certificate authority for secrets' hosts. It is written before any secret,
-- so its fingerprint settles which encryption key all processes must use.
CREATE TABLE authority (
    only_row    INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,
    ciphertext  TEXT NOT NULL
);

-- key_id is no foreign key: a key given in the environment has no row.
CREATE TABLE secrets (
    key_id      TEXT NOT NULL,
    name        TEXT NOT NULL,
    hosts       TEXT NOT NULL,
    header      TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    fingerprint TEXT NOT NULL REFERENCES authority (fingerprint) ON DELETE CASCADE,
    ciphertext  TEXT NOT NULL,
    PRIMARY KEY (key_id, name)
);

-- +goose Up
ALTER TABLE spaces ADD COLUMN secrets TEXT NOT NULL DEFAULT 'null';

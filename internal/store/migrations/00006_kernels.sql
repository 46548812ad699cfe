-- +goose Up
ALTER TABLE spaces ADD COLUMN kernels TEXT NOT NULL DEFAULT '[]';

//go:build !linux

package datadir

import "syscall"

// SyncFilesystem is Sync for all on every filesystem.
func SyncFilesystem(string) error { return syscall.Sync() }

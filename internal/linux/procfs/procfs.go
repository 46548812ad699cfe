//go:build linux

// Package procfs writes kernel settings under /proc.
package procfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// workloadOOMScore makes a host that is short of memory kill a space before the server.
const workloadOOMScore = "500"

// Write writes a value to an existing file, in one call, as files such as uid_map require.
func Write(path, value string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("write %s to %s: %w", value, path, err)
	}
	return nil
}

// RaiseOOMScore makes the OOM killer prefer a process to the server. proc is the process's directory in /proc.
func RaiseOOMScore(proc string) error {
	if err := Write(proc+"/oom_score_adj", workloadOOMScore); !errors.Is(err, unix.EACCES) {
		return err // EACCES means that the score is higher already
	}
	return nil
}

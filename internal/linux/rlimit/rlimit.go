//go:build linux

// Package rlimit lowers the resource limits of the calling process.
package rlimit

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/procfs"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Set lowers this process's soft and hard limits, by resource.
func Set(limits map[int]uint64) error {
	for resource, value := range limits {
		var limit unix.Rlimit
		err := unix.Getrlimit(resource, &limit)
		value = min(value, limit.Max)
		if err == nil {
			err = unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: value})
		}
		if err != nil {
			return fmt.Errorf("set rlimit %d: %w", resource, err)
		}
	}
	return nil
}

// SetAllowance limits the inotify instances and watches, queued signals and message queues of each user in
// this process's user namespace, and in the namespaces below it. It needs a template's proc filesystem.
func SetAllowance(a wire.Allowance) error {
	return errors.Join(Set(a.Rlimits()),
		procfs.Write(wire.TemplateProc+"/sys/user/max_inotify_instances", strconv.FormatInt(a.InotifyInstances, 10)),
		procfs.Write(wire.TemplateProc+"/sys/user/max_inotify_watches", strconv.FormatInt(a.InotifyWatches, 10)))
}

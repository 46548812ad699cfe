//go:build linux

package boot

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/linux/seccomp"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/linux/signals"
	"github.com/agent-spaces/spaces/internal/wire"
)

// workloadCapabilities are the most that a process of the workload can have: with sudo, root's.
// They hold only over the sandbox's own ids.
func workloadCapabilities(config wire.Boot) uint32 {
	if !config.Sudo {
		return 0
	}
	return caps.Root
}

// confine leaves every thread of the guest with the workload's file rights,
// a few capabilities that only root's processes inherit, and the workload's seccomp filter.
func confine(config wire.Boot) error {
	// Holding a capability that the workload lacks also bars it from changing
	// the guest's priority.
	effective := uint32(1 << unix.CAP_KILL)
	if config.AsRoot {
		effective |= workloadCapabilities(config)
	}
	if config.GuestUID != wire.UID {
		effective |= 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	}
	if config.CloneIntoCgroup != "" {
		effective |= 1 << unix.CAP_SYS_ADMIN // for each command's cgroup namespace
	}
	// Linux makes these effective for a thread or a child that takes root's id.
	permitted := effective | workloadCapabilities(config)
	if config.Sudo {
		// The guest has no use for it; it is a capability that root's processes lack.
		permitted |= 1 << unix.CAP_DAC_READ_SEARCH
	}
	if config.Workload.WatchDisk > 0 || config.Workload.WatchMemory > 0 {
		permitted |= 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_SYS_PTRACE // made effective only by caps.WithPermitted
	}
	if err := caps.Set(effective, permitted); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// After the change of user, which resets it.
	if err := self.SetUndumpable(); err != nil {
		return fmt.Errorf("make the guest untraceable: %w", err)
	}
	if err := seccomp.LoadCompiled(config.Seccomp); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	// Last, because the Go runtime uses a signal to run the calls above on all threads.
	return signals.IgnoreAll()
}

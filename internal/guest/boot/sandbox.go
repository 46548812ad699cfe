//go:build linux

// Package boot is the guest's start-up: it finishes the sandbox around PID 1, and drops the privileges that
// this took. Sandbox does so in the fresh namespaces of the native backend, and Container in a container that
// Docker or Kubernetes has made. Each is one sequence whose order matters.
package boot

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/linux/machine"
	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/linux/procfs"
	"github.com/agent-spaces/spaces/internal/linux/rlimit"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Sandbox builds the native sandbox around this process, drops the privileges that this took, and returns the
// spawner of the workload's processes and the files that show its limits. files are the descriptors that came
// with config. The guest must keep none of a host directory; see self.CloseInherited.
func Sandbox(config wire.Boot, files []*os.File) (*proc.Spawner, *machine.Files, error) {
	if os.Getpid() != 1 {
		return nil, nil, errors.New("the guest must be the first process of a new pid namespace")
	}
	// These go through the template's /proc, before ours covers it. Without a
	// user namespace of its own, the workload can make no other kind.
	if err := errors.Join(procfs.Write(wire.TemplateProc+"/sys/user/max_user_namespaces", "0"),
		procfs.Write(wire.TemplateProc+"/sys/user/max_net_namespaces", "0")); err != nil {
		return nil, nil, err
	}
	if err := rlimit.SetAllowance(config.Share); err != nil {
		return nil, nil, err
	}
	spawner, err := proc.NewSpawner(func() error { return prepareSpawnerThread(config, files) })
	if err != nil {
		return nil, nil, err
	}
	if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
		return nil, nil, fmt.Errorf("set the hostname: %w", err)
	}
	if err := mounts.BuildRoot(config.Root, files); err != nil {
		return nil, nil, err
	}
	shown, err := machine.Cover(config.Machine)
	if err != nil {
		return nil, nil, err
	}
	if config.Root.OwnFiles != 0 {
		// The workload could enter it through /proc/self/fd, and finds only its files, read-only.
		disk.OwnFiles = files[config.Root.OwnFiles]
	}
	if config.CloneIntoCgroup != "" {
		// Opened from inside, so that it leads nowhere the workload cannot go.
		if err := spawner.CloneInto(config.CloneIntoCgroup); err != nil {
			return nil, nil, err
		}
	}
	if config.GuestUID != wire.UID {
		user := wire.UID
		if config.AsRoot {
			user = 0
		}
		spawner.RunAs(uint32(user))
		if err := self.SetIDs(config.GuestUID, user, user, user); err != nil {
			return nil, nil, fmt.Errorf("change user: %w", err)
		}
	}
	if err := attachHostMounts(config.Root, files); err != nil {
		return nil, nil, err
	}
	return spawner, shown, confine(config)
}

// prepareSpawnerThread gives one thread the state that the workload inherits.
//
// The rest of the guest stays outside the workload's cgroups, because Go aborts when it cannot make a thread.
// Under v1 this one thread joins them and forks every command. Under v2 each command is cloned into the
// cgroup. Neither takes the kernel's global migration lock.
func prepareSpawnerThread(config wire.Boot, files []*os.File) error {
	// The guest's memory is still charged to the main thread's cgroup.
	var cgroups []*os.File
	for _, place := range config.JoinCgroups {
		cgroups = append(cgroups, files[place])
	}
	if err := self.JoinCgroups(cgroups); err != nil {
		return err
	}
	// Under v2 each process gets its namespace as it is cloned into the group,
	// which must be visible from here for that.
	if config.CloneIntoCgroup == "" {
		if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
			return fmt.Errorf("make a cgroup namespace: %w", err)
		}
	}
	return errors.Join(self.ResetTimerSlack(), caps.DropBounding(workloadCapabilities(config)))
}

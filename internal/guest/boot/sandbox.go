//go:build linux

// Package boot turns fresh namespaces into a template, a sandbox or a warm parent, and readies a container.
package boot

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// workloadOOMScore makes a host that is short of memory end a space before the server.
const workloadOOMScore = "500"

// workloadTimerSlack is the kernel's default. The guest starts with more.
const workloadTimerSlack = 50 * time.Microsecond

// OpenChannel returns the channel that this process was started with.
func OpenChannel() wire.Channel {
	unix.CloseOnExec(wire.ChannelFD)
	unix.CloseOnExec(wire.ProgramFD)
	return wire.Channel{File: os.NewFile(wire.ChannelFD, "channel")}
}

// Sandbox builds the sandbox around this process, gives up the privileges that
// took, and returns the one thread that may start the workload's processes.
// files are those that came with config.
func Sandbox(config wire.Boot, files []*os.File) (*proc.Spawner, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the guest must be the first process of a new pid namespace")
	}
	// These go through the template's /proc, before ours covers it. Without a
	// user namespace of its own, the workload can make no other kind.
	if err := errors.Join(writeKernelFile(wire.TemplateProc+"/sys/user/max_user_namespaces", "0"),
		writeKernelFile(wire.TemplateProc+"/sys/user/max_net_namespaces", "0")); err != nil {
		return nil, err
	}
	if err := applyAllowance(config.Share); err != nil {
		return nil, err
	}
	spawner, err := proc.NewSpawner(func() error { return prepareSpawnerThread(config, files) })
	if err != nil {
		return nil, err
	}
	if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
		return nil, fmt.Errorf("set the hostname: %w", err)
	}
	if err := mountRoot(config.Root, files); err != nil {
		return nil, err
	}
	if config.Root.OwnFiles != 0 {
		// The workload could enter it through /proc/self/fd, and finds only its files, read-only.
		disk.OwnFiles = files[config.Root.OwnFiles]
	}
	if config.CloneIntoCgroup != "" {
		// Opened from inside, so that it leads nowhere the workload cannot go.
		if err := spawner.CloneInto(config.CloneIntoCgroup); err != nil {
			return nil, err
		}
	}
	if config.GuestUID != wire.UID {
		user := wire.UID
		if config.AsRoot {
			user = 0
		}
		spawner.RunAs(uint32(user))
		if err := setIdentity(config.GuestUID, user, user, user); err != nil {
			return nil, fmt.Errorf("change user: %w", err)
		}
	}
	if err := attachShares(config.Root, files); err != nil {
		return nil, err
	}
	return spawner, confine(config)
}

// applyAllowance limits each user of this process's user namespace, and each namespace that they make.
func applyAllowance(a wire.Allowance) error {
	return errors.Join(proc.SetRlimits(a.Rlimits()),
		writeKernelFile(wire.TemplateProc+"/sys/user/max_inotify_instances", strconv.FormatInt(a.InotifyInstances, 10)),
		writeKernelFile(wire.TemplateProc+"/sys/user/max_inotify_watches", strconv.FormatInt(a.InotifyWatches, 10)))
}

// closeInherited closes whatever the caller of spaces left open for its children.
// A new process enters its directory while it still has the guest's descriptors,
// so an open host directory would be a way out, through /proc/self/fd.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd < wire.ChannelFD {
			continue
		}
		// Ours and the runtime's are all close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return nil
}

// prepareSpawnerThread gives one thread the state that the workload inherits.
func prepareSpawnerThread(config wire.Boot, files []*os.File) error {
	// The guest's memory stays outside, since it is charged to the first thread's group.
	var cgroups []*os.File
	for _, place := range config.JoinCgroups {
		cgroups = append(cgroups, files[place])
	}
	if err := joinCgroups(cgroups); err != nil {
		return err
	}
	// Under v2 each process gets its namespace as it is cloned into the group,
	// which must be visible from here for that.
	if config.CloneIntoCgroup == "" {
		if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
			return fmt.Errorf("make a cgroup namespace: %w", err)
		}
	}
	return errors.Join(resetTimerSlack(), dropBoundingSet(workloadCapabilities(config)))
}

// joinCgroups writes to the files that list their members, and closes them. Under
// v1 that moves the calling thread alone, and naming it as 0 skips a global lock.
func joinCgroups(lists []*os.File) error {
	defer wire.CloseFiles(lists...)
	for _, list := range lists {
		if _, err := list.WriteString("0"); err != nil {
			return fmt.Errorf("join a cgroup: %w", err)
		}
	}
	return nil
}

// raiseOOMScore takes a process's directory in /proc.
func raiseOOMScore(proc string) error {
	if err := writeKernelFile(proc+"/oom_score_adj", workloadOOMScore); !errors.Is(err, unix.EACCES) {
		return err // EACCES means that the score is higher already
	}
	return nil
}

func resetTimerSlack() error {
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(workloadTimerSlack.Nanoseconds()), 0, 0, 0); err != nil {
		return fmt.Errorf("set the timer slack: %w", err)
	}
	return nil
}

func writeKernelFile(path, value string) error {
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

//go:build linux

// Package boot turns the fresh namespaces of a native guest into a sandbox.
package boot

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/procs"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// workloadOOMScore makes a host that is short of memory end a space before the server.
const workloadOOMScore = "500"

// workloadTimerSlack is the kernel's default. The guest starts with more.
const workloadTimerSlack = 50 * time.Microsecond

// Sandbox builds the sandbox around this process, gives up the privileges that
// took, and returns the one thread that may start the workload's processes.
func Sandbox(config wire.Boot) (*procs.Spawner, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the guest must be the first process of a new pid namespace")
	}
	// A new process enters its directory while it still has our descriptors, so
	// an open host directory would be a way out, through /proc/self/fd.
	if err := closeInherited(config.Root); err != nil {
		return nil, err
	}
	// These go through the host's /proc and /sys, before ours hide them.
	if err := writeKernelFile("/proc/self/oom_score_adj", workloadOOMScore); err != nil && !errors.Is(err, unix.EACCES) {
		return nil, err // EACCES means that the score is higher already
	}
	for name, value := range config.Sysctls {
		if err := writeKernelFile("/proc/sys/"+name, value); err != nil {
			return nil, err
		}
	}
	spawner, err := procs.NewSpawner(func() error { return prepareSpawnerThread(config) })
	if err != nil {
		return nil, err
	}
	if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
		return nil, fmt.Errorf("set the hostname: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring up the loopback interface: %w", err)
	}

	// Mounting comes before the change of user, which loses the right to walk
	// to a toolchain in the caller's home.
	if err := mountRoot(config.Root, config.GuestUID == wire.UID); err != nil {
		return nil, err
	}
	if disk.OwnFiles, err = viewOwnFiles(config.Root.OwnFiles); err != nil {
		return nil, err
	}
	if err := enterRoot(config.Root.Dir); err != nil {
		return nil, err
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
		if err := splitIdentity(config.GuestUID, user); err != nil {
			return nil, fmt.Errorf("change user: %w", err)
		}
	}
	if err := attachShares(config.Root); err != nil {
		return nil, err
	}
	return spawner, confine(config)
}

// closeInherited closes whatever the caller of spaces left open for its children.
func closeInherited(root wire.Root) error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil || fd <= wire.ControlFD || (fd == wire.DiskFD && root.DiskAt != "") ||
			slices.ContainsFunc(root.Shares, func(share wire.Share) bool { return share.FD == fd }) {
			continue
		}
		// The runtime's own descriptors are all close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	unix.CloseOnExec(wire.ControlFD)
	return nil
}

// prepareSpawnerThread gives one thread the state that the workload inherits.
func prepareSpawnerThread(config wire.Boot) error {
	// Under cgroup v1 a single thread can change groups, and one that names
	// itself as 0 skips a global lock. The guest's memory stays outside, since
	// it is charged to the first thread's group.
	for _, tasks := range config.JoinCgroups {
		if err := writeKernelFile(tasks, "0"); err != nil {
			return err
		}
	}
	// Under v2 each process gets its namespace as it is cloned into the group,
	// which must be visible from here for that.
	if config.CloneIntoCgroup == "" {
		if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
			return fmt.Errorf("make a cgroup namespace: %w", err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(workloadTimerSlack.Nanoseconds()), 0, 0, 0); err != nil {
		return fmt.Errorf("set the timer slack: %w", err)
	}
	return dropBoundingSet(workloadCapabilities(config))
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

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

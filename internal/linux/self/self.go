//go:build linux

// Package self changes what the calling process or thread hands down to its children: ids, cgroups,
// descriptors and timer slack. Each function says whether it acts on the process or on one thread.
package self

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// defaultTimerSlack is the kernel's default. The guest's program starts with more.
const defaultTimerSlack = 50 * time.Microsecond

// SetIDs sets the ids of every thread, and clears the supplementary groups. The real and saved user ids decide
// who may signal the process, and the effective ids decide its access to files.
func SetIDs(realUser, user, realGroup, group int) error {
	// Each call signals every thread in turn, which is slow, so skip those that would change nothing.
	groups, err := unix.Getgroups()
	if err != nil || len(groups) > 0 {
		err = syscall.Setgroups(nil)
	}
	if unix.Getgid() != realGroup || unix.Getegid() != group {
		err = errors.Join(err, syscall.Setresgid(realGroup, group, realGroup))
	}
	return errors.Join(err, syscall.Setresuid(realUser, user, realUser))
}

// SetUndumpable clears the process's dumpable flag, so that others of the same user can neither ptrace it nor
// open its memory or descriptors in /proc. A change of user resets the flag, so call this after SetIDs.
func SetUndumpable() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// CloseInherited closes the descriptors that the caller of spaces left open for its children. A new process
// finds its program while it still has the guest's descriptors, so an open host directory would be a way to the
// host's programs, through a link to /proc/self/fd/N.
func CloseInherited() error {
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

// JoinCgroups writes to open tasks or cgroup.procs files, and closes them. Under cgroup v1 that moves the
// calling thread alone, and naming it as 0 skips the kernel's global migration lock.
func JoinCgroups(lists []*os.File) error {
	defer wire.CloseFiles(lists...)
	for _, list := range lists {
		if _, err := list.WriteString("0"); err != nil {
			return fmt.Errorf("join a cgroup: %w", err)
		}
	}
	return nil
}

// ResetTimerSlack gives the calling thread, and so its children, the kernel's default timer slack.
func ResetTimerSlack() error {
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(defaultTimerSlack.Nanoseconds()), 0, 0, 0); err != nil {
		return fmt.Errorf("set the timer slack: %w", err)
	}
	return nil
}

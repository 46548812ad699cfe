//go:build linux

package boot

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// workloadCapabilities are, for root, those that package managers and su need.
// They hold only over the sandbox's own ids.
func workloadCapabilities(config wire.Boot) uint32 {
	if !config.AsRoot {
		return 0
	}
	return 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
		1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID
}

// confine leaves every thread of the guest with the workload's file rights,
// a few capabilities that no child inherits, and the workload's seccomp filter.
func confine(config wire.Boot) error {
	// Holding a capability that the workload lacks also bars it from changing
	// the guest's priority.
	effective := 1<<unix.CAP_KILL | workloadCapabilities(config)
	if config.GuestUID != wire.UID {
		effective |= 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	}
	if config.CloneIntoCgroup != "" {
		effective |= 1 << unix.CAP_SYS_ADMIN // for each command's cgroup namespace
	}
	permitted := effective
	if config.AsRoot {
		permitted |= 1 << unix.CAP_DAC_READ_SEARCH // never raised: it is the one that root lacks
	}
	if config.Workload.WatchDisk > 0 || config.Workload.WatchMemory > 0 {
		permitted |= 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_SYS_PTRACE // raised only to measure
	}
	if err := setCapabilities(effective, permitted); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	// After the change of user, which resets it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("make the guest untraceable: %w", err)
	}
	if err := loadSeccomp(config.Seccomp); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	// Last, because the runtime reaches all threads by a signal.
	return deafen()
}

// setIdentity sets the real and saved ids, of which the user's decide who may
// signal the process, and the effective ones, which decide its access to files.
func setIdentity(realUser, user, realGroup, group int) error {
	// Each of these interrupts every thread in turn, so a guest inherits the first two if it can.
	groups, err := unix.Getgroups()
	if err != nil || len(groups) > 0 {
		err = syscall.Setgroups(nil)
	}
	if unix.Getgid() != realGroup || unix.Getegid() != group {
		err = errors.Join(err, syscall.Setresgid(realGroup, group, realGroup))
	}
	return errors.Join(err, syscall.Setresuid(realUser, user, realUser))
}

// setCapabilities empties the inheritable set, and with it the ambient set.
func setCapabilities(effective, permitted uint32) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: effective, Permitted: permitted}}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// dropBoundingSet empties the calling thread's bounding set of all but keep.
func dropBoundingSet(keep uint32) error {
	for capability := uintptr(0); ; capability++ {
		if keep>>capability&1 != 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			return nil // past the last one
		}
		if err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
}

// loadSeccomp gives every thread the filter, and no_new_privs along with it.
func loadSeccomp(filter []byte) error {
	if len(filter) == 0 {
		return errors.New("the host sent none")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{
		Len:    uint16(len(filter) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0])),
	}
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

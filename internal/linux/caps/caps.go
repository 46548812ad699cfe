//go:build linux

// Package caps raises and drops Linux capabilities. They belong to a thread, so each function says which
// threads it changes.
package caps

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Root is what a sandbox's root has: the capabilities that package managers and su need.
const Root uint32 = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID

// Effective returns the calling thread's effective set.
func Effective() uint32 { return ofThread().Effective }

// SetEffective changes the calling thread's effective set, within its permitted one.
func SetEffective(effective uint32) error {
	data := [2]unix.CapUserData{ofThread()}
	data[0].Effective = effective
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
}

func ofThread() unix.CapUserData {
	var data [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0]) // cannot fail
	return data[0]
}

// WithPermitted runs measure with the effective set raised to the permitted one, on this thread alone. It can
// then read directories and /proc entries that the workload has made inaccessible.
func WithPermitted(measure func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	usual := ofThread()
	if SetEffective(usual.Permitted) == nil {
		defer func() {
			if err := SetEffective(usual.Effective); err != nil {
				panic(err) // file calls must never run with them
			}
		}()
	}
	measure()
}

// Set gives every thread these effective and permitted sets. It empties the inheritable set, and with it the
// ambient set.
func Set(effective, permitted uint32) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: effective, Permitted: permitted}}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET,
		uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&data)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// DropBounding empties the calling thread's bounding set of all but keep.
func DropBounding(keep uint32) error {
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

// KeepOnlySysAdmin leaves the calling thread only CAP_SYS_ADMIN, which setns needs. The kernel cuts the
// ambient set down to what is both permitted and inheritable, so that one capability survives an exec.
func KeepOnlySysAdmin() error {
	if err := DropBounding(0); err != nil {
		return err
	}
	const kept = 1 << unix.CAP_SYS_ADMIN
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	data := [2]unix.CapUserData{{Effective: kept, Permitted: kept, Inheritable: kept}}
	return unix.Capset(&header, &data[0])
}

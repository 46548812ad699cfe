//go:build linux

package account

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/caps"
)

// Do runs work with this account's rights over files, which only the calling goroutine gets: its thread takes
// the account's effective ids and groups, and the capabilities that the account's processes have. A nil account
// is the one user of a sandbox without sudo, whose rights the guest has already. Calls do not nest.
func (a *Account) Do(work func() error) error {
	if a == nil {
		return work()
	}
	leave, err := a.Enter()
	if err != nil {
		return err
	}
	defer leave()
	return work()
}

// Enter is Do in two halves, for an account that is not nil. The same goroutine calls leave.
func (a *Account) Enter() (leave func(), err error) {
	runtime.LockOSThread()
	usual := caps.Effective()
	own := Account{UID: uint32(unix.Geteuid()), GID: uint32(unix.Getegid())}
	leave = func() {
		if err := own.assume(usual); err != nil {
			panic(err) // other goroutines must never run with this account's rights
		}
		runtime.UnlockOSThread()
	}
	var effective uint32
	if a.UID == 0 {
		effective = caps.Root
	}
	// Otherwise a thread whose only id of 0 changes would lose its permitted capabilities.
	if err = unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err == nil {
		err = a.assume(effective)
	}
	if err != nil {
		leave()
		return nil, fmt.Errorf("act as %s: %w", a.Name, err)
	}
	return leave, nil
}

// assume changes the calling thread alone. It sets the effective ids because gVisor has no setfsuid.
func (a *Account) assume(effective uint32) error {
	if err := caps.SetEffective(1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID); err != nil {
		return err
	}
	// A change of user alters the effective capabilities, so those are set last.
	return errors.Join(unix.Setgroups(a.groupIDs()), setEffectiveID(unix.SYS_SETRESGID, a.GID),
		setEffectiveID(unix.SYS_SETRESUID, a.UID), caps.SetEffective(effective))
}

// setEffectiveID makes the call itself, since Go's functions would change every thread.
func setEffectiveID(call uintptr, id uint32) error {
	const unchanged = 1<<32 - 1
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}

// Become makes the whole process this account's for good. It is for root, just before an exec.
func (a *Account) Become() error {
	if err := errors.Join(syscall.Setgroups(a.groupIDs()), syscall.Setgid(int(a.GID))); err != nil {
		return err
	}
	return syscall.Setuid(int(a.UID))
}

// Credential is for a process that is to start as this account. It is nil for a nil account.
func (a *Account) Credential() *syscall.Credential {
	if a == nil {
		return nil
	}
	return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}
}

func (a *Account) groupIDs() (ids []int) {
	for _, gid := range a.Groups {
		ids = append(ids, int(gid))
	}
	return ids
}

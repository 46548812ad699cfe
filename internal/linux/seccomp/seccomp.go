//go:build linux

// Package seccomp loads seccomp filters. It compiles none: the native backend's come from
// sandbox/native/seccomp, which runs on the host and may use libraries that the guest must not link.
package seccomp

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// AllThreads are the flags for Load that put the filter on every thread of the process.
const AllThreads = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH

// Load sets no_new_privs, which an unprivileged filter requires, and adds the filter to the calling thread.
// flags are those of seccomp(2). listener is a descriptor only with SECCOMP_FILTER_FLAG_NEW_LISTENER.
func Load(filter []unix.SockFilter, flags uintptr) (listener int, err error) {
	runtime.LockOSThread() // no_new_privs belongs to a thread, so both calls must run on the same one
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// LoadCompiled puts a filter that the host has compiled, an array of struct sock_filter, on every thread.
func LoadCompiled(compiled []byte) error {
	if len(compiled) < unix.SizeofSockFilter {
		return errors.New("the host sent none")
	}
	filter := unsafe.Slice((*unix.SockFilter)(unsafe.Pointer(&compiled[0])), len(compiled)/unix.SizeofSockFilter)
	_, err := Load(filter, AllThreads)
	return err
}

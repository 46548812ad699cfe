//go:build linux

package boot

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/seccomp"
)

// loadContainerFilter denies the calling thread's children what some runtimes allow:
// vsock, which leads out of a sandbox with no network, io_uring, and new user or
// mount namespaces. Other ABIs go too, since they have other numbers for these calls.
func loadContainerFilter() error {
	const (
		number, architecture, firstArgument = 0, 4, 16 // offsets in struct seccomp_data
		x32                                 = 1 << 30
	)
	native, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("the guest runs on amd64 and arm64, not on %s", runtime.GOARCH)
	}
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	skip := func(test uint16, value uint32, ifSo, ifNot uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifSo, Jf: ifNot}
	}
	fail := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	filter := []unix.SockFilter{
		load(architecture), skip(unix.BPF_JEQ, native, 1, 0), fail(unix.ENOSYS),
		load(number), skip(unix.BPF_JGE, x32, 0, 1), fail(unix.ENOSYS),
		skip(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), fail(unix.ENOSYS),
		skip(unix.BPF_JEQ, unix.SYS_CLONE3, 0, 1), fail(unix.ENOSYS), // a filter cannot read its flags
		// Runtimes allow it because the guest has CAP_SYS_PTRACE.
		skip(unix.BPF_JEQ, unix.SYS_KCMP, 0, 1), fail(unix.EPERM),
		skip(unix.BPF_JEQ, unix.SYS_SOCKET, 0, 4),
		load(firstArgument), skip(unix.BPF_JEQ, unix.AF_VSOCK, 0, 1), fail(unix.EAFNOSUPPORT), allow,
		skip(unix.BPF_JEQ, unix.SYS_CLONE, 2, 0), skip(unix.BPF_JEQ, unix.SYS_UNSHARE, 1, 0), allow,
		load(firstArgument), skip(unix.BPF_JSET, unix.CLONE_NEWUSER|unix.CLONE_NEWNS, 0, 1), fail(unix.EPERM), allow,
	}
	if _, err := seccomp.Load(filter, 0); err != nil {
		return fmt.Errorf("load the seccomp filter: %w", err)
	}
	return nil
}

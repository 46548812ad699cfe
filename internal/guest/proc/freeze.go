//go:build linux

package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Freeze stops the workload's processes until release, which leaves stopped those that were so before. Freezes
// must not overlap. It uses SIGSTOP, which needs no freezer cgroup and leaves nothing frozen if the server
// crashes.
func (s *Spawner) Freeze() (release func()) {
	if unix.Getpid() != 1 {
		return func() {}
	}
	stopped := slices.DeleteFunc(Pids(), func(pid int) bool {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		return !bytes.Contains(status, []byte("\nState:\tT"))
	})
	// On the spawning thread, so that no child is stopped between vfork and exec, which would block the guest.
	_ = s.onThread(func() error { return unix.Kill(-1, unix.SIGSTOP) })
	for _, pid := range Pids() {
		if IsExternal(pid) { // it carries the connection that will end the freeze
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
	return func() {
		// In falling order of pid children mostly resume before their shell, which then never sees them stopped.
		for _, pid := range slices.Backward(Pids()) {
			if !slices.Contains(stopped, pid) {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	}
}

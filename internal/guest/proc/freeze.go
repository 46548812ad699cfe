//go:build linux

package proc

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Freeze stops the workload's processes until release, which leaves stopped
// those that were so before. Freezes must not overlap.
func (s *Spawner) Freeze() (release func()) {
	if unix.Getpid() != 1 {
		return func() {}
	}
	stopped := slices.DeleteFunc(Pids(), func(pid int) bool {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		return !bytes.Contains(status, []byte("\nState:\tT"))
	})
	// Not while a child is between fork and exec, where it holds up the guest.
	_ = s.onThread(func() error { return unix.Kill(-1, unix.SIGSTOP) })
	for _, pid := range Pids() {
		if IsExternal(pid) { // it carries the connection that will end the freeze
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
	return func() {
		// Children mostly come first so, and their shell never sees them stopped.
		for _, pid := range slices.Backward(Pids()) {
			if !slices.Contains(stopped, pid) {
				_ = unix.Kill(pid, unix.SIGCONT)
			}
		}
	}
}

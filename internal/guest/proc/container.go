//go:build linux

package proc

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ShareContainer is for a guest that shares its cgroups with the workload, and
// its pid namespace with the processes that carry its connections. Call it as
// root, before the first Start.
func (s *Spawner) ShareContainer() error {
	const path = "/proc/self/oom_score_adj"
	usual, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	score, _ := numberAfter(usual, "") // 0 for one below that
	s.oomScore = &oomScore{fd, bytes.TrimSpace(usual), strconv.AppendUint(nil, max(500, score), 10)}
	return nil
}

// An oomScore is the guest's own. No capability is needed to raise it, or to lower it back.
type oomScore struct {
	fd            int
	usual, raised []byte
}

// forkWithRaisedScore makes the OOM killer prefer what fork starts, and its descendants, to the guest. Go has
// no hook between fork and exec, and a new process may fork before its oom_score_adj can be set. So the guest
// raises its own for the child to inherit, though not to the maximum, and then sets the child's to 1000.
func (o *oomScore) forkWithRaisedScore(fork func() (int, error)) (int, error) {
	if o == nil {
		return fork()
	}
	_, _ = unix.Pwrite(o.fd, o.raised, 0)
	pid, err := fork()
	_, _ = unix.Pwrite(o.fd, o.usual, 0)
	if err != nil {
		return 0, err
	}
	if fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte("1000"))
		_ = unix.Close(fd)
	}
	return pid, nil
}

// killAllButExternal ends every process but those that the container's runtime added.
func killAllButExternal() {
	external := slices.DeleteFunc(Pids(), func(pid int) bool { return !IsExternal(pid) })
	if len(external) == 0 {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	for deadline, found := time.Now().Add(killTimeout), true; found &&
		time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		_ = unix.Kill(-1, unix.SIGSTOP) // or a fork loop would outrun the list
		found = false
		for _, pid := range Pids() {
			if !IsExternal(pid) {
				found = unix.Kill(pid, unix.SIGKILL) == nil || found
			}
		}
	}
	_ = unix.Kill(-1, unix.SIGCONT)
}

// IsExternal reports whether the container runtime added a process, as it does for an exec. Such a process has
// its parent outside the pid namespace, so its PPid is 0, which none of the workload's can be.
func IsExternal(pid int) bool {
	parent, ok := statusOf(pid, "PPid")
	return ok && parent == 0
}

// Threads counts a process's threads.
func Threads(pid int) int {
	count, _ := statusOf(pid, "Threads")
	return int(count)
}

func statusOf(pid int, field string) (uint64, bool) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	// From the end, since the process chooses the name that comes first.
	label := []byte("\n" + field + ":")
	return numberAfter(status[max(0, bytes.LastIndex(status, label)):], string(label))
}

//go:build linux

package proc

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const processPollInterval = 20 * time.Millisecond

// A ProcessLimiter enforces a process limit where no cgroup does, by counting and killing. RLIMIT_NPROC
// cannot: Linux counts it per user, and across all containers.
type ProcessLimiter struct {
	limit int
	// others is the most threads that the cgroup has beside the workload's.
	others int
	pids   counterFile

	// mu is held throughout killExcess, so that a killed command is not reported before the rest are gone.
	mu     sync.Mutex
	killed int
}

// LimitProcesses starts counting, for the life of the process.
func LimitProcesses(limit, others int, cgroup Cgroup, workload *Spawner) *ProcessLimiter {
	c := &ProcessLimiter{limit: limit, others: others, pids: cgroup.pids}
	go func() {
		for {
			workload.awaitBusy()
			time.Sleep(processPollInterval)
			if c.overLimit() {
				c.killExcess(workload)
			}
		}
	}()
	return c
}

// overLimit asks the cgroup where there is one, since a fork loop outruns a reading of /proc.
func (c *ProcessLimiter) overLimit() bool {
	if all := c.pids.read(""); all > 0 {
		return all > uint64(c.limit+c.others)
	}
	return workloadThreads() > c.limit
}

// killExcess kills the largest tree, or all if that is not enough.
func (c *ProcessLimiter) killExcess(workload *Spawner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// On the spawning thread, so that no child is stopped between vfork and exec, which would block the guest.
	_ = workload.onThread(func() error { return unix.Kill(-1, unix.SIGSTOP) })
	defer unix.Kill(-1, unix.SIGCONT) //nolint:errcheck // there may be none left
	if threads := workloadThreads(); threads <= c.limit {
		c.others = max(c.others, int(c.pids.read(""))-threads) // an operator's shell, say
		return
	}
	if largest, processes := largestTree(); processes > 0 {
		c.killed += processes
		largest.kill()
	}
	if workloadThreads() > c.limit {
		c.killed += len(Pids())
		workload.KillAll()
	}
}

// Killed returns how many processes were killed since it was last called. A nil ProcessLimiter kills none.
func (c *ProcessLimiter) Killed() (killed int) {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	killed, c.killed = c.killed, 0
	return killed
}

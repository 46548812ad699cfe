//go:build linux

package proc

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const processPollInterval = 20 * time.Millisecond

// A ProcessLimiter holds a workload to a process limit that no cgroup enforces. RLIMIT_NPROC
// cannot, since Linux counts each user apart, and a user's processes in all containers together.
type ProcessLimiter struct {
	limit int
	// others is the most threads that the cgroup has beside the workload's.
	others int
	pids   counterFile

	// mu is held over a cull, so that a command that it ended is not reported before the rest are gone.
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
	// Not while a child is between fork and exec, where it holds up the guest.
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

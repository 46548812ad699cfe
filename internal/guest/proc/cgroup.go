//go:build linux

package proc

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup/"

// Gauges read the workload's cgroup, which every backend shows read-only at
// /sys/fs/cgroup. Where there is none, they report nothing.
type Gauges struct {
	oom, pids, pidsMax gauge
	// reserved is the guest's own share of the cgroup's processes.
	reserved uint64
	// rlimit, unless zero, limits the processes in place of the cgroup.
	rlimit uint64
	// watchKills, unless nil, counts for WatchMemory.
	watchKills *atomic.Uint64
}

// OpenGauges finds the cgroup's files, of either version.
func OpenGauges() Gauges {
	return Gauges{
		oom:     openGauge(cgroupRoot+"memory.events", cgroupRoot+"memory/memory.oom_control"),
		pids:    openGauge(cgroupRoot+"pids.current", cgroupRoot+"pids/pids.current"),
		pidsMax: openGauge(cgroupRoot+"pids.max", cgroupRoot+"pids/pids.max"),
	}
}

// OpenContainerGauges is OpenGauges for a guest with that many threads in the
// workload's cgroup, or with an RLIMIT_NPROC that limits the workload instead.
func OpenContainerGauges(threads, rlimit int) Gauges {
	g := OpenGauges()
	g.reserved, g.rlimit = uint64(threads), uint64(rlimit)
	return g
}

// OOMKills counts the processes killed for lack of memory so far.
func (g Gauges) OOMKills() uint64 {
	if g.watchKills != nil {
		return g.watchKills.Load()
	}
	return g.oom.read("\noom_kill ")
}

// Crowded reports whether too few processes are left for an ordinary command.
func (g Gauges) Crowded() bool {
	if g.rlimit > 0 {
		return uint64(workloadThreads())+min(8, g.rlimit/4) > g.rlimit
	}
	limit := g.pidsMax.read("")
	return limit > g.reserved && g.pids.read("")+min(8, (limit-g.reserved)/4) > limit
}

func workloadThreads() (threads int) {
	for _, pid := range Pids() {
		if !IsVisitor(pid) {
			threads += Threads(pid)
		}
	}
	return threads
}

// A gauge is the descriptor of a kernel file, or -1.
type gauge int

func openGauge(candidates ...string) gauge {
	for _, path := range candidates {
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return gauge(fd)
		}
	}
	return -1
}

func (g gauge) read(label string) uint64 {
	var text [512]byte
	n, err := unix.Pread(int(g), text[:], 0)
	if err != nil {
		return 0
	}
	value, _ := numberAfter(text[:n], label)
	return value
}

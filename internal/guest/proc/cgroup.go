//go:build linux

package proc

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup/"

// A Cgroup reads the counters of the workload's cgroup, which every backend mounts read-only at
// /sys/fs/cgroup. Where there is none, they read as zero.
type Cgroup struct {
	oom, pids, pidsMax counterFile
	// reserved is the guest's own share of the cgroup's processes.
	reserved uint64
	// rlimit, unless zero, limits the processes in place of the cgroup.
	rlimit uint64
	// watchKills, unless nil, counts the kills of WatchMemory, in place of the cgroup's oom_kill.
	watchKills *atomic.Uint64
}

// OpenCgroup finds the cgroup's files, of either version.
func OpenCgroup() Cgroup {
	return Cgroup{
		oom:     openCounterFile(cgroupRoot+"memory.events", cgroupRoot+"memory/memory.oom_control"),
		pids:    openCounterFile(cgroupRoot+"pids.current", cgroupRoot+"pids/pids.current"),
		pidsMax: openCounterFile(cgroupRoot+"pids.max", cgroupRoot+"pids/pids.max"),
	}
}

// OpenContainerCgroup is OpenCgroup for a guest with that many threads in the
// workload's cgroup, or with an RLIMIT_NPROC that limits the workload instead.
func OpenContainerCgroup(threads, rlimit int) Cgroup {
	g := OpenCgroup()
	g.reserved, g.rlimit = uint64(threads), uint64(rlimit)
	return g
}

// OOMKills counts the processes killed for lack of memory so far.
func (g Cgroup) OOMKills() uint64 {
	if g.watchKills != nil {
		return g.watchKills.Load()
	}
	return g.oom.read("\noom_kill ")
}

// NearProcessLimit reports whether too few processes are left for an ordinary command.
func (g Cgroup) NearProcessLimit() bool {
	if g.rlimit > 0 {
		return uint64(workloadThreads())+min(8, g.rlimit/4) > g.rlimit
	}
	limit := g.pidsMax.read("")
	return limit > g.reserved && g.pids.read("")+min(8, (limit-g.reserved)/4) > limit
}

func workloadThreads() (threads int) {
	for _, pid := range Pids() {
		if !IsExternal(pid) {
			threads += Threads(pid)
		}
	}
	return threads
}

// A counterFile is the descriptor of an open cgroup file, or -1.
type counterFile int

func openCounterFile(candidates ...string) counterFile {
	for _, path := range candidates {
		if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			return counterFile(fd)
		}
	}
	return -1
}

func (g counterFile) read(label string) uint64 {
	var text [512]byte
	n, err := unix.Pread(int(g), text[:], 0)
	if err != nil {
		return 0
	}
	value, _ := numberAfter(text[:n], label)
	return value
}

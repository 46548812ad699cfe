//go:build linux

package procs

import "golang.org/x/sys/unix"

// Gauges read the workload's cgroup, which every backend shows read-only at
// /sys/fs/cgroup. Where there is none, they report nothing.
type Gauges struct {
	oom, pids, pidsMax gauge
}

// OpenGauges finds the cgroup's files, of either version.
func OpenGauges() Gauges {
	const root = "/sys/fs/cgroup/"
	return Gauges{
		oom:     openGauge(root+"memory.events", root+"memory/memory.oom_control"),
		pids:    openGauge(root+"pids.current", root+"pids/pids.current"),
		pidsMax: openGauge(root+"pids.max", root+"pids/pids.max"),
	}
}

// OOMKills counts the processes killed for lack of memory so far.
func (g Gauges) OOMKills() uint64 { return g.oom.read("\noom_kill ") }

// Crowded reports whether too few processes are left for an ordinary command.
func (g Gauges) Crowded() bool {
	limit := g.pidsMax.read("")
	return limit > 0 && g.pids.read("")+min(8, limit/4) > limit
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

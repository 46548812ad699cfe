//go:build linux

package proc

import (
	"time"

	"github.com/agent-spaces/spaces/internal/linux/caps"
	"github.com/agent-spaces/spaces/internal/linux/machine"
)

// memoryUseInterval is longer than most one-shots live, so they never pay for a measurement.
const memoryUseInterval = 100 * time.Millisecond

// ReportMemoryUse measures the workload's memory while that has a process, and once more after its last. It never
// returns.
func (s *Spawner) ReportMemoryUse(report func(machine.MemoryUse)) {
	for pause := memoryUseInterval; ; {
		s.awaitBusy()
		for busy := true; busy; {
			time.Sleep(pause)
			started := time.Now()
			busy = s.Busy()
			report(memoryUse())
			pause = max(memoryUseInterval, min(50*time.Since(started), time.Second), 10*time.Since(started))
		}
	}
}

func memoryUse() (use machine.MemoryUse) {
	if use, ok := cgroupMemoryUse(); ok {
		return use
	}
	caps.WithPermitted(func() {
		pids := Pids()
		for _, pid := range pids {
			private, shared := proportionalSize(pid)
			use.Private, use.Shared = use.Private+private, use.Shared+shared
		}
		files, _ := sharedFiles(pids)
		use.Shared = max(use.Shared, files)
	})
	return use
}

func cgroupMemoryUse() (machine.MemoryUse, bool) {
	stat, ok := cgroupNumbers("memory.stat", "\nanon ", "\nshmem ", "\nfile ")
	if !ok {
		stat, ok = cgroupNumbers("memory/memory.stat", "\ntotal_rss ", "\ntotal_shmem ", "\ntotal_cache ")
	}
	if !ok {
		return machine.MemoryUse{}, false
	}
	return machine.MemoryUse{Private: stat[0], Shared: stat[1], Cache: max(0, stat[2]-stat[1])}, true
}

package config

import (
	"cmp"
	"runtime"
	"syscall"

	"github.com/agent-spaces/spaces/protocol"
)

// EffectiveCeilings returns Ceilings with the machine's size wherever the
// operator gave none. A size that cannot be learnt stays zero, for no bound.
func (c Config) EffectiveCeilings() protocol.Limits {
	var disk syscall.Statfs_t
	_ = syscall.Statfs(c.DataDir, &disk)
	memoryMB, processes := machineSize()
	return protocol.Limits{
		MemoryMB:  cmp.Or(c.Ceilings.MemoryMB, memoryMB),
		CPUs:      cmp.Or(c.Ceilings.CPUs, float64(runtime.NumCPU())),
		Processes: cmp.Or(c.Ceilings.Processes, processes),
		DiskMB:    cmp.Or(c.Ceilings.DiskMB, int(disk.Blocks*uint64(disk.Bsize)>>20)),
	}
}

package space

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	defaultShellTimeout = 30 * time.Second
	maxShellTimeout     = 10 * time.Minute
)

// overlay returns base with the fields that changes gives.
func overlay(base, changes protocol.Limits) protocol.Limits {
	return protocol.Limits{
		MemoryMB:  cmp.Or(changes.MemoryMB, base.MemoryMB),
		CPUs:      cmp.Or(changes.CPUs, base.CPUs),
		Processes: cmp.Or(changes.Processes, base.Processes),
		DiskMB:    cmp.Or(changes.DiskMB, base.DiskMB),
	}
}

func (s *Service) defaultLimits() protocol.Limits {
	defaults := protocol.DefaultLimits()
	ceilings := overlay(defaults, s.options.Ceilings)
	return protocol.Limits{
		MemoryMB:  min(defaults.MemoryMB, ceilings.MemoryMB),
		CPUs:      min(defaults.CPUs, ceilings.CPUs),
		Processes: min(defaults.Processes, ceilings.Processes),
		DiskMB:    min(defaults.DiskMB, ceilings.DiskMB),
	}
}

// checkCeilings judges the limits that a request gives in the named field.
func (s *Service) checkCeilings(field string, asked protocol.Limits) error {
	ceilings := s.options.Ceilings
	return cmp.Or(
		checkCeiling(field+".memoryMb", asked.MemoryMB, ceilings.MemoryMB),
		checkCeiling(field+".cpus", asked.CPUs, ceilings.CPUs),
		checkCeiling(field+".processes", asked.Processes, ceilings.Processes),
		checkCeiling(field+".diskMb", asked.DiskMB, ceilings.DiskMB),
	)
}

func checkCeiling[N int | float64](field string, asked, ceiling N) error {
	if ceiling > 0 && asked > ceiling {
		return protocol.Invalid(field, "must be at most %v, the ceiling on this machine, not %v", ceiling, asked)
	}
	return nil
}

func checkTimeouts(message protocol.Message) error {
	for i, operation := range message.Operations {
		if limit := maxShellTimeout.Milliseconds(); operation.Timeout > limit {
			return protocol.Invalid(fmt.Sprintf("operations[%d].timeout", i),
				"must be at most %d ms, not %d; start a longer job in the background", limit, operation.Timeout)
		}
	}
	return nil
}

// threadVariables size the thread pools of common runtimes, which otherwise
// count the host's cores and can pass the process limit.
var threadVariables = []string{
	"BLIS_NUM_THREADS", "GOMAXPROCS", "LOKY_MAX_CPU_COUNT", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS",
	"NUMEXPR_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS",
	"PYTHON_CPU_COUNT", "RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS",
}

// environment returns what a command gets on top of the image's environment.
func (sp *space) environment(own map[string]string) map[string]string {
	record := sp.record.Load()
	env := make(map[string]string, len(threadVariables)+len(record.Env)+len(own))
	threads := strconv.Itoa(int(math.Ceil(record.Limits.CPUs)))
	for _, name := range threadVariables {
		env[name] = threads
	}
	maps.Copy(env, record.Env)
	maps.Copy(env, own)
	return env
}

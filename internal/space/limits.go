package space

import (
	"cmp"
	"maps"
	"math"
	"strconv"

	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/protocol"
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
	sp.addNetworkEnv(env)
	maps.Copy(env, sp.callersEnv(own))
	if len(record.Capabilities) > 0 {
		env[wire.SocketVariable] = processSocket
	}
	return env
}

// callersEnv returns the variables that callers have set for a command.
func (sp *space) callersEnv(own map[string]string) map[string]string {
	shared := sp.record.Load().Env
	if len(shared) == 0 {
		return own
	}
	env := maps.Clone(shared)
	maps.Copy(env, own)
	return env
}

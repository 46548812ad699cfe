package sandbox

import (
	"math"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// MachineOf returns what programs are shown of a sandbox's limits, on a machine of that size.
func MachineOf(limits protocol.Limits, host wire.Machine) wire.Machine {
	return wire.Machine{
		CPUs: min(int(math.Ceil(limits.CPUs)), host.CPUs), Memory: min(int64(limits.MemoryMB)<<20, host.Memory),
	}
}

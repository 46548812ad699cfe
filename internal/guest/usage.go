//go:build linux

package guest

import (
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/network"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// A usageSampler takes one sample at a time, since a guest in a container has few threads.
type usageSampler struct {
	sync.Mutex
	// cpu never falls, though a reading can miss a process that ends during it.
	cpu time.Duration
}

func (g *guest) usage() wire.Usage {
	g.sampler.Lock()
	defer g.sampler.Unlock()
	memory, cpu, threads := proc.Usage()
	g.sampler.cpu = max(g.sampler.cpu, cpu)
	usage := wire.Usage{Memory: memory, Disk: g.disk.Used(), CPU: g.sampler.cpu, Threads: threads}
	if threads > 0 { // to list sockets, Linux walks those of the whole machine
		usage.Ports = network.Listening()
	}
	return usage
}

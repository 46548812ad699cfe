package wire

import "time"

// Measure is answered with a Usage.
const Measure Method = "measure"

// MaxPorts is the most ports that a Usage names.
const MaxPorts = 64

// Usage is what the workload takes up.
type Usage struct {
	Memory, Disk int64
	CPU          time.Duration
	Threads      int
	// Ports are the lowest that a Dial would reach.
	Ports []int
}

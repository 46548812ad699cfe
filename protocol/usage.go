package protocol

// SpaceUsage is what a space takes up at one moment. A paused space has only zeros, unless it is frozen.
type SpaceUsage struct {
	Running     bool    `json:"running" doc:"False for a paused space, which is not measured unless it is frozen."`
	MemoryBytes int64   `json:"memoryBytes" doc:"Memory in use, without the file cache."`
	CPUSeconds  float64 `json:"cpuSeconds" doc:"Processor time since the space last started or woke."`
	Processes   int     `json:"processes" doc:"Processes and threads, as the limit counts them."`
	DiskBytes   *int64  `json:"diskBytes,omitempty" doc:"What counts against the disk limit. Absent unless running."`
	Ports       []int   `json:"ports" doc:"The lowest 64 TCP ports at which a preview would reach a program."`
}

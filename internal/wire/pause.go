package wire

// The calls for a pause that keeps processes.
const (
	// Pause gives an item once no process of the workload runs, and keeps it so until the end of data or a
	// hang-up. Before the item it can fail with Exhausted. After it, Ended says that the processes kept waking
	// and were killed.
	Pause Method = "pause"
	// Leftovers gives whether a command or a cell left a process running.
	Leftovers Method = "leftovers"
)

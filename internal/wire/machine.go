package wire

// Resize is the call that gives a guest a new Machine.
const Resize Method = "resize"

// A Machine is the size that programs in a space take their machine to have.
type Machine struct {
	CPUs int
	// Memory is in bytes.
	Memory int64
}

// The kernel's files that a sandbox covers with its own, to show its Machine.
const (
	Meminfo    = "/proc/meminfo"
	OnlineCPUs = "/sys/devices/system/cpu/online"
)

// MachineDir is where a container can write those files, under their base names.
const MachineDir = "/dev/.spaces-machine"

package wire

import (
	"path"
	"slices"
)

// The arguments of the guest's program in a Kubernetes pod.
const (
	// PrepareArg, with the workload's user id, copies the program to PodGuest and
	// makes the PodDirs under PodFiles. It is for an init container.
	PrepareArg = "prepare"
	// PodArg is ContainerArg with no first connection, since a pod's output is logged.
	PodArg = "pod"
	// PodConnectArg is ConnectArg for such a guest.
	PodConnectArg = "pod-connect"
	// ProbeArg, with Canary or Control and an address, exits with Reached or Blocked.
	ProbeArg = "probe"
)

// Paths in a pod.
const (
	PodGuestDir = "/.spaces"
	PodGuest    = PodGuestDir + "/spaces-guest"
	PodFiles    = "/files"
	// PodTerminationLog is the file that the kubelet mounts for a termination message.
	PodTerminationLog = "/dev/termination-log"
	SharedMemory      = "/dev/shm"
	VarTmp            = "/var/tmp"
)

// PodDirs are on a pod's volume: all the directories where an ordinary user can keep files.
var PodDirs = slices.Concat(WritableDirs, []string{VarTmp})

// PodSubPath returns the name of one of them in that volume.
func PodSubPath(dir string) string {
	if dir == VarTmp {
		return "var-tmp"
	}
	return path.Base(dir)
}

// KeptVariable is not empty for a guest that starts in a pod that is kept already.
const KeptVariable = "AGENT_SPACES_KEPT"

// The roles of a probe.
const (
	// Canary is Blocked once several tries in a row fail, which may take a policy some seconds.
	Canary = "canary"
	// Control is Reached if one of its first tries succeeds.
	Control = "control"
)

// Exit codes, which neither Go nor a container runtime gives.
const (
	Reached = 70
	Blocked = 71
)

// HaltedMessage ends the log of a guest that exits only to be started again.
const HaltedMessage = "halted by the host"

//go:build linux

package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// podSocket is an abstract socket: it belongs to the pod's network namespace, and no workload can replace it.
// It cannot be hidden as a container's is, since Pod Security forbids CAP_SYS_PTRACE.
const podSocket = "@spaces-door"

// firstConnectTimeout ends a pod whose owner died before it connected.
const firstConnectTimeout = 5 * time.Minute

// RunPod is RunContainer in a pod, whose restart policy is OnFailure. So a guest that is to be restarted with
// its files exits with an error, and one that exits with 0 ends the pod and its temporary volumes.
func RunPod() error {
	kept := os.Getenv(wire.KeptVariable) != ""
	if err := cleanPodEnvironment(); err != nil {
		return err
	}
	listener, err := net.Listen("unix", podSocket)
	if err != nil {
		return fmt.Errorf("listen for the host: %w", err)
	}
	r := newContainerGuest(hostSocket{listener: listener, authorize: peerIsExternal})
	if !kept {
		time.AfterFunc(firstConnectTimeout, func() { r.exitIfNeverConnected(nil) })
	}
	if err := <-r.ended; err != nil || !r.outlive.Load() {
		return err
	}
	return errors.New(wire.HaltedMessage)
}

// ConnectInPod is Connect for the guest of RunPod.
func ConnectInPod() error { return connect(podSocket) }

// cleanPodEnvironment unsets the variables that Kubernetes gives every container, empties the /dev/shm that an
// earlier container of the pod left, and closes the termination log to the workload.
func cleanPodEnvironment() (err error) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if name == wire.KeptVariable || strings.HasPrefix(name, "KUBERNETES_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	left, _ := os.ReadDir(wire.SharedMemory)
	for _, entry := range left {
		_ = os.RemoveAll(path.Join(wire.SharedMemory, entry.Name())) // what stays must not keep the space from starting
	}
	_ = os.Chmod(wire.PodTerminationLog, 0o600) // it is on the node's disk, where there is one
	return err
}

// peerIsExternal reports whether the peer is a process that the container runtime added, as an exec is. Under
// gVisor SO_PEERCRED names the guest itself for every peer, so there only wire.Container.Key keeps others out.
func peerIsExternal(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	var caller *unix.Ucred
	failure := raw.Control(func(fd uintptr) {
		caller, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return failure == nil && err == nil && proc.IsExternal(int(caller.Pid))
}

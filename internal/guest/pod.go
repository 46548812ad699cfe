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

// podSocket is abstract: no other pod has it, and no workload can replace it. It
// cannot be hidden as a container's is, since Pod Security forbids CAP_SYS_PTRACE.
const podSocket = "@spaces-door"

// firstConnectTimeout ends a pod whose owner died before it connected.
const firstConnectTimeout = 5 * time.Minute

// RunPod is RunContainer in a pod. The kubelet starts the container again
// after an error, and ends the pod, with its temporary volumes, after none.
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

// cleanPodEnvironment takes away what Kubernetes gives every container, and what an earlier one left in memory.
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

// peerIsExternal reports whether the caller is a process that the runtime added.
// gVisor names the guest itself as every caller, and there the key alone decides.
func peerIsExternal(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	var caller *unix.Ucred
	failure := raw.Control(func(fd uintptr) { caller, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return failure == nil && err == nil && proc.IsExternal(int(caller.Pid))
}

//go:build linux

// Package sudo is the command sudo, for sandboxes in which no program can gain privileges: no_new_privs is set,
// so a set-id bit means nothing. The command is a link to the guest's program, and works in three steps.
//
//  1. Main, in the caller's process, sends the guest its standard streams, its directory and a pipe.
//  2. Serve, in the guest, checks who is asking, and starts the same program as root on those descriptors.
//     It passes signals one way, and how the process ended the other. It reads nothing else from the caller.
//  3. Elevated, in that process, reads the caller's arguments and environment from the pipe, takes the ids
//     of the user that they name, and becomes the command.
//
// A caller who is root already does the last step itself.
package sudo

import (
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// socket is abstract, so it belongs to the sandbox's network namespace, and no workload can replace it.
const socket = "@spaces-sudo"

// ElevatedArg is the argument with which the guest's program runs Elevated.
const ElevatedArg = "elevated"

// The descriptors of a request, after the three standard streams.
const (
	dirFD = iota + 3
	callerFD
	fdCount
)

// A request is one byte: onTerminal if descriptor 0 is to be the controlling terminal, and else zero.
const onTerminal = 1

// An answer is one of these bytes, and then a number.
const (
	exited   = iota // with this code
	signaled        // by this signal
	refused
	failed // to start, with this errno
)

const (
	requestTimeout = 10 * time.Second
	// maxCallers bounds the guest's memory. Further callers wait.
	maxCallers = 1024
)

// A Server answers the command sudo.
type Server struct {
	// Allow says whether a user id may become root.
	Allow func(uid uint32) bool
	// Start starts the guest's program as root, with ElevatedArg.
	Start func(files []*os.File, terminal bool) (*proc.Process, error)
}

// Listen serves for the life of the process.
func (s Server) Listen() error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	go func() {
		callers := make(chan struct{}, maxCallers)
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors or memory
				continue
			}
			callers <- struct{}{}
			go func() {
				kind, number := s.serve(conn)
				_, _ = conn.Write([]byte{kind, byte(number)})
				_ = conn.Close()
				<-callers
			}()
		}
	}()
	return nil
}

func (s Server) serve(conn *net.UnixConn) (kind byte, number int) {
	terminal, caller, files := receive(conn)
	if caller == nil || len(files) != fdCount || !s.Allow(caller.Uid) {
		wire.CloseFiles(files...)
		return refused, 0
	}
	process, err := s.Start(files, terminal)
	wire.CloseFiles(files...)
	if err != nil {
		errno := unix.EINVAL
		errors.As(err, &errno)
		return failed, int(errno)
	}
	go func() {
		for signal := make([]byte, 1); ; process.Signal(unix.Signal(signal[0])) {
			if _, err := conn.Read(signal); err != nil {
				process.Signal(unix.SIGKILL) // its caller was killed
				return
			}
		}
	}()
	if signal := process.KilledBy(); signal != 0 {
		return signaled, int(signal)
	}
	return exited, process.ExitCode()
}

// receive reads a request. The caller's ids come with the message, where the kernel checks them, because
// gVisor's SO_PEERCRED names the guest itself for every peer.
func receive(conn *net.UnixConn) (terminal bool, caller *unix.Ucred, files []*os.File) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1) })
	}
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	request, control := make([]byte, 1), make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4*fdCount))
	_, size, _, _, _ := conn.ReadMsgUnix(request, control) // a failure brings no credentials
	_ = conn.SetReadDeadline(time.Time{})
	messages, _ := unix.ParseSocketControlMessage(control[:max(0, size)])
	for _, message := range messages {
		if credentials, err := unix.ParseUnixCredentials(&message); err == nil {
			caller = credentials
		}
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return request[0] == onTerminal, caller, files
}

//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/self"
)

const (
	// socketFD is the guest's O_PATH descriptor of the socket file. The file is unlinked, so this is the only
	// way to it.
	socketFD = 63
	// socketTempPath is where the socket is bound before it is unlinked. Every container has /dev, and no
	// snapshot does.
	socketTempPath = "/dev/.spaces-door"
	// connectTimeout is how long a guest may take to start.
	connectTimeout = 10 * time.Second
	retryDelay     = 20 * time.Millisecond
)

// A hostSocket is the Unix socket on which a container's guest accepts the host's later connections. The host
// reaches it through an exec of `spaces-guest connect`.
type hostSocket struct {
	listener net.Listener
	// authorize, unless nil, checks each peer. A socket that the workload can reach needs it.
	authorize func(net.Conn) bool
}

// listenHidden listens on a socket that only /proc/1/fd leads to. Opening that takes CAP_SYS_PTRACE, which the
// exec has and not even a root workload does.
func listenHidden() (hostSocket, error) {
	listener, err := net.Listen("unix", socketTempPath)
	if err != nil {
		return hostSocket{}, fmt.Errorf("listen for the host: %w", err)
	}
	fd, err := unix.Open(socketTempPath, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(os.Chmod(socketTempPath, 0o600), os.Remove(socketTempPath),
			unix.Dup3(fd, socketFD, unix.O_CLOEXEC), unix.Close(fd))
	}
	if err != nil {
		return hostSocket{}, fmt.Errorf("hide the host's socket: %w", err)
	}
	return hostSocket{listener: listener}, nil
}

func (d hostSocket) acceptLoop(serve func(io.ReadWriteCloser)) {
	for {
		conn, err := d.listener.Accept()
		switch {
		case err != nil:
			time.Sleep(retryDelay) // descriptors may be short
		case d.authorize == nil || d.authorize(conn):
			go serve(conn)
		default:
			_ = conn.Close()
		}
	}
}

// Connect joins this process's standard input and output to the guest of its
// container, until either hangs up.
func Connect() error { return connect("/proc/1/fd/" + strconv.Itoa(socketFD)) }

func connect(address string) error {
	runtime.GOMAXPROCS(1)
	if err := self.SetUndumpable(); err != nil {
		return err
	}
	host, err := takeStandardStreams()
	if err != nil {
		return err
	}
	var conn net.Conn
	for deadline := time.Now().Add(connectTimeout); ; time.Sleep(retryDelay) {
		conn, err = net.Dial("unix", address)
		if err == nil {
			break
		}
		if errors.Is(err, os.ErrPermission) || time.Now().After(deadline) {
			return fmt.Errorf("reach the guest: %w", err)
		}
	}
	done := make(chan error, 2)
	pump := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		done <- err
	}
	go pump(conn, host)
	go pump(host, conn)
	return <-done
}

// standardStreams are standard input and output as one connection.
type standardStreams struct {
	io.ReadCloser
	io.WriteCloser
}

func (s standardStreams) Close() error {
	return errors.Join(s.ReadCloser.Close(), s.WriteCloser.Close())
}

// takeStandardStreams moves stdin and stdout to new non-blocking descriptors, which Go's poller can wait on
// and which can be closed, and puts /dev/null in their place.
func takeStandardStreams() (io.ReadWriteCloser, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	var files [2]*os.File
	for fd := range files {
		moved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.SetNonblock(moved, true), unix.Dup3(null, fd, 0))
		}
		if err != nil {
			return nil, fmt.Errorf("take over descriptor %d: %w", fd, err)
		}
		files[fd] = os.NewFile(uintptr(moved), "control")
	}
	return standardStreams{files[0], files[1]}, nil
}

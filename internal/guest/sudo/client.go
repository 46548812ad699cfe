//go:build linux

package sudo

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// Main is the command, and returns its exit code.
func Main() int {
	c := currentCaller()
	if os.Geteuid() == 0 {
		return report(0, run(c))
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return report(0, errors.New(`this space has no sudo; create one with "sudo": true, or with --sudo`))
	}
	signals := catchSignals()
	var answer [2]byte
	err = withTerminal(func(streams [3]int, terminal bool) error { return send(conn, c, streams, terminal) },
		func() error {
			go func() {
				for each := range signals {
					_, _ = conn.Write([]byte{byte(each.(unix.Signal))})
				}
			}()
			_, err := io.ReadFull(conn, answer[:])
			return err
		})
	number := int(answer[1])
	switch {
	case err != nil:
	case answer[0] == refused:
		err = fmt.Errorf("%s may not use sudo; root can allow it with this line in /etc/sudoers: "+
			"%[1]s ALL=(ALL) NOPASSWD: ALL", c.name())
	case answer[0] == failed:
		err = fmt.Errorf("cannot start the command: %w", unix.Errno(number))
	case answer[0] == signaled:
		dieBy(unix.Signal(number))
		number += 128
	}
	return report(number, err)
}

func report(code int, err error) int {
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", err)
		return 1
	}
	return code
}

// send asks the guest to start the command on these standard streams.
func send(conn *net.UnixConn, c caller, streams [3]int, terminal bool) error {
	// Through /proc, since "." needs the right to enter the directory.
	dir, err := unix.Open("/proc/self/cwd", unix.O_PATH, 0)
	if err != nil {
		return fmt.Errorf("open the working directory: %w", err)
	}
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return err
	}
	request := []byte{0}
	if terminal {
		request[0] = onTerminal
	}
	credentials := unix.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())}
	control := append(unix.UnixCredentials(&credentials), unix.UnixRights(append(streams[:], dir, pipe[0])...)...)
	_, _, err = conn.WriteMsgUnix(request, control, nil)
	_ = unix.Close(pipe[0])
	out := os.NewFile(uintptr(pipe[1]), "pipe")
	c.terminal = terminal
	_, _ = out.WriteString(c.encode()) // if nobody reads it, the answer says why
	return errors.Join(err, out.Close())
}

// catchSignals returns those to pass on. It leaves alone one that is ignored, as under nohup.
func catchSignals() <-chan os.Signal {
	received := make(chan os.Signal, 8)
	for _, each := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTERM, unix.SIGWINCH,
	} {
		if !signal.Ignored(each) {
			signal.Notify(received, each)
		}
	}
	return received
}

// dieBy ends this process as the command ended, so that a shell's loop stops at Ctrl-C. For other signals
// Go would print its stacks or go on.
func dieBy(cause unix.Signal) {
	if cause == unix.SIGHUP || cause == unix.SIGINT || cause == unix.SIGTERM || cause == unix.SIGKILL {
		signal.Reset(cause)
		_ = unix.Tgkill(os.Getpid(), unix.Gettid(), cause)
	}
}

//go:build linux

package sudo

import (
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
)

// withTerminal calls start with the command's standard streams, and then wait.
//
// The command is in another session, so the caller's terminal cannot be its controlling one. In the foreground of
// a terminal it therefore gets a new one, to and from which this process copies. Otherwise it gets the
// caller's streams.
func withTerminal(start func(streams [3]int, terminal bool) error, wait func() error) error {
	modes := terminalModes(0)
	foreground, err := unix.IoctlGetUint32(0, unix.TIOCGPGRP)
	if modes == nil || terminalModes(1) == nil || err != nil || int(foreground) != unix.Getpgrp() {
		if err := start([3]int{0, 1, 2}, false); err != nil {
			return err
		}
		return wait()
	}

	stdio := proctable.StdioConfig{Terminal: true}
	_, ours, err := proctable.Launch(stdio, func(theirs []*os.File) (*proc.Process, error) {
		inner := int(theirs[0].Fd())
		streams := [3]int{inner, inner, inner}
		if terminalModes(2) == nil {
			streams[2] = 2
		}
		_ = unix.IoctlSetTermios(inner, unix.TCSETS, modes)
		copySize(uintptr(inner))
		return nil, start(streams, true)
	})
	if err != nil {
		return err
	}
	master := ours.Stdout
	resized := make(chan os.Signal, 1)
	signal.Reset(unix.SIGWINCH) // the new terminal sends its own
	signal.Notify(resized, unix.SIGWINCH)
	go func() {
		raw, _ := master.SyscallConn() // fails only for nil
		for range resized {
			_ = raw.Control(copySize)
		}
	}()

	// The new terminal does the echoing, the editing and the signals.
	passive := *modes
	passive.Iflag, passive.Oflag, passive.Lflag = 0, 0, 0
	passive.Cc[unix.VMIN], passive.Cc[unix.VTIME] = 1, 0
	_ = unix.IoctlSetTermios(0, unix.TCSETS, &passive)
	defer unix.IoctlSetTermios(0, unix.TCSETS, modes) //nolint:errcheck // the terminal may be gone
	go io.Copy(master, os.Stdin)                      //nolint:errcheck // it ends with this process
	finish := proctable.Relay(master, true, os.Stdout)
	defer finish()
	return wait()
}

// terminalModes returns nil for what is no terminal.
func terminalModes(fd int) *unix.Termios {
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil
	}
	return modes
}

func copySize(to uintptr) {
	if size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(to), unix.TIOCSWINSZ, size)
	}
}

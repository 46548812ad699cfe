//go:build linux

package proctable

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// StdioConfig says what a process's standard streams are.
type StdioConfig struct {
	// Without Stdin it reads /dev/null, and without Stderr it has one pipe for all its output.
	Stdin, Stderr bool
	// Terminal makes all three a terminal of that size.
	Terminal   bool
	Cols, Rows uint16
	// Owner makes them, since a user can open /dev/stdout only if the pipe is theirs.
	Owner *account.Account
}

// Streams are the guest's ends of a process's standard streams. Those that it lacks are nil, and on a terminal
// Stdin and Stdout are both the master.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Launch opens standard streams, and has launch start a process on them.
func Launch(
	stdio StdioConfig, launch func([]*os.File) (*proc.Process, error),
) (process *proc.Process, ours Streams, err error) {
	var theirs [3]*os.File
	what, open := "pipes", openPipes
	if stdio.Terminal {
		what, open = "a terminal", openTerminal
	}
	if err = stdio.Owner.Do(func() error { return open(stdio, &ours, &theirs) }); err != nil {
		err = &wire.Error{
			Reason:  wire.Exhausted,
			Message: fmt.Sprintf("cannot open %s: %v; end some of the space's processes", what, err),
		}
	} else {
		process, err = launch(theirs[:])
	}
	wire.CloseFiles(theirs[:]...)
	if err != nil {
		wire.CloseFiles(ours.Stdin, ours.Stdout, ours.Stderr)
	}
	return process, ours, err
}

func openPipes(stdio StdioConfig, ours *Streams, theirs *[3]*os.File) (err error) {
	const readEnd, writeEnd = 0, 1
	pipe := func(ourEnd int) (our, their *os.File) {
		var ends [2]int
		if failure := unix.Pipe2(ends[:], unix.O_CLOEXEC); failure != nil {
			err = failure
			return nil, nil
		}
		return wire.Pollable(ends[ourEnd]), os.NewFile(uintptr(ends[1-ourEnd]), "pipe")
	}
	if stdio.Stdin {
		ours.Stdin, theirs[0] = pipe(writeEnd)
	} else {
		// Not an empty pipe: programs such as ripgrep take a pipe for their input.
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		theirs[0] = os.NewFile(uintptr(null), os.DevNull)
	}
	ours.Stdout, theirs[1] = pipe(readEnd)
	theirs[2] = theirs[1]
	if stdio.Stderr {
		ours.Stderr, theirs[2] = pipe(readEnd)
	}
	return err
}

func openTerminal(stdio StdioConfig, ours *Streams, theirs *[3]*os.File) error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return err
	}
	ours.Stdin = wire.Pollable(master)
	ours.Stdout = ours.Stdin
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	if err := setSize(master, stdio.Cols, stdio.Rows); err != nil {
		return err
	}
	// By name, since gVisor has no TIOCGPTPEER.
	slave, err := unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	if err != nil {
		return err
	}
	if modes, err := unix.IoctlGetTermios(slave, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8 // so that a backspace erases a whole character
		_ = unix.IoctlSetTermios(slave, unix.TCSETS, modes)
	}
	terminal := os.NewFile(uintptr(slave), "terminal")
	*theirs = [3]*os.File{terminal, terminal, terminal}
	return nil
}

func setSize(fd int, cols, rows uint16) error {
	return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: cmp.Or(cols, 80), Row: cmp.Or(rows, 24)})
}

// isCanonicalMode reports whether a terminal holds input back until a line ends.
func isCanonicalMode(terminal *os.File) (edits bool) {
	withDescriptor(terminal, func(fd int) {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		edits = err == nil && modes.Lflag&unix.ICANON != 0
	})
	return edits
}

// withDescriptor does nothing for a closed file.
func withDescriptor(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

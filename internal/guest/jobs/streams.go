//go:build linux

package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// streams join the guest to a job. On a terminal, input and output are the same on each side.
type streams struct {
	input, output           *os.File
	theirInput, theirOutput int
}

func (s streams) closeTheirs() {
	_ = unix.Close(s.theirInput)
	if s.theirOutput != s.theirInput {
		_ = unix.Close(s.theirOutput)
	}
}

func (s streams) closeOurs() error {
	if s.input == s.output {
		return s.input.Close()
	}
	return errors.Join(s.input.Close(), s.output.Close())
}

func openStreams(call wire.ProcessCall) (streams, error) {
	what, open := "pipes", openPipes
	if call.Start.Terminal {
		what, open = "a terminal", func() (streams, error) { return openTerminal(call.Cols, call.Rows) }
	}
	opened, err := open()
	if err != nil {
		return opened, &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf("cannot open %s: %v; end some of the space's processes", what, err)}
	}
	return opened, nil
}

func openPipes() (streams, error) {
	var in, out [2]int
	if err := unix.Pipe2(in[:], unix.O_CLOEXEC); err != nil {
		return streams{}, err
	}
	if err := unix.Pipe2(out[:], unix.O_CLOEXEC); err != nil {
		return streams{}, errors.Join(err, unix.Close(in[0]), unix.Close(in[1]))
	}
	return streams{pollable(in[1]), pollable(out[0]), in[0], out[1]}, nil
}

// pollable returns a file that takes deadlines, and needs no thread to wait on.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true) // it fails only for a closed descriptor
	return os.NewFile(uintptr(fd), "stream")
}

func openTerminal(cols, rows uint16) (streams, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	ours, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return streams{}, err
	}
	number, err := unix.IoctlGetUint32(ours, unix.TIOCGPTN)
	var theirs int
	if err = cmp.Or(err, unix.IoctlSetPointerInt(ours, unix.TIOCSPTLCK, 0), setSize(ours, cols, rows)); err == nil {
		// By name, since gVisor has no TIOCGPTPEER.
		theirs, err = unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	}
	if err != nil {
		return streams{}, errors.Join(err, unix.Close(ours))
	}
	if modes, err := unix.IoctlGetTermios(theirs, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8 // so that a backspace erases a whole character
		_ = unix.IoctlSetTermios(theirs, unix.TCSETS, modes)
	}
	terminal := pollable(ours)
	return streams{terminal, terminal, theirs, theirs}, nil
}

func setSize(fd int, cols, rows uint16) error {
	return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: cmp.Or(cols, 80), Row: cmp.Or(rows, 24)})
}

// editsLines reports whether a terminal holds input back until a line ends.
func editsLines(terminal *os.File) (edits bool) {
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

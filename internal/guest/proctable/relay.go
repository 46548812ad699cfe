//go:build linux

package proctable

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

var buffers = sync.Pool{New: func() any { return new([wire.ChunkSize]byte) }}

// Relay copies a pipe or a terminal to out. finish, called when the job's own
// process has ended, returns once all that it wrote is copied. A background
// process may keep the pipe open after that, and its output is then read and
// dropped, so that it neither blocks nor dies of SIGPIPE.
func Relay(from *os.File, terminal bool, out io.Writer) (finish func()) {
	copied := make(chan struct{})
	go func() {
		if !terminal { // which is the input too, and stays open until the job ends
			defer from.Close()
		}
		// It takes a buffer only for a read, since most streams are silent for most of the time.
		pass := func(fd uintptr, most int) (int, error) {
			buffer := buffers.Get().(*[wire.ChunkSize]byte)
			defer buffers.Put(buffer)
			n, err := unix.Read(int(fd), buffer[:min(most, len(buffer))])
			if n > 0 {
				if _, err := out.Write(buffer[:n]); err != nil {
					out = io.Discard // nobody listens, but the process must not block
				}
			}
			return n, err
		}
		raw, err := from.SyscallConn()
		for ended := false; err == nil && !ended; {
			err = raw.Read(func(fd uintptr) bool {
				n, err := pass(fd, wire.ChunkSize)
				ended = n <= 0 && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR)
				return !errors.Is(err, unix.EAGAIN)
			})
		}
		interrupted := errors.Is(err, os.ErrDeadlineExceeded)
		if interrupted {
			_ = raw.Control(func(fd uintptr) {
				// A descendant may go on writing, hence the bound. A terminal does not tell all that it holds.
				left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
				if terminal {
					left = wire.KeptOutput
				}
				for n := 1; left > 0 && n > 0; left -= n {
					n, _ = pass(fd, left)
				}
			})
		}
		close(copied)
		if interrupted && !terminal {
			_ = from.SetReadDeadline(time.Time{})
			_, _ = io.Copy(io.Discard, from)
		}
	}()
	return func() {
		_ = from.SetReadDeadline(time.Now()) // fails if the pipe has already ended
		<-copied
	}
}

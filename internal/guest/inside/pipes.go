//go:build linux

package inside

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// pipes are the guest's ends of a command's standard streams.
type pipes struct {
	stdin, stdout, stderr *os.File
}

func (p pipes) close() {
	_, _, _ = p.stdin.Close(), p.stdout.Close(), p.stderr.Close() // a nil file only reports so
}

// openPipes also returns the command's ends. The caller closes both, even after a failure.
func openPipes(hasStdin bool) (ours pipes, theirs []uintptr, err error) {
	const readEnd, writeEnd = 0, 1
	open := func(ourEnd int) *os.File {
		var ends [2]int
		if err != nil {
			return nil
		}
		if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil
		}
		theirs = append(theirs, uintptr(ends[1-ourEnd]))
		err = unix.SetNonblock(ends[ourEnd], true)
		return os.NewFile(uintptr(ends[ourEnd]), "pipe")
	}
	if hasStdin {
		ours.stdin = open(writeEnd)
	} else {
		// Not an empty pipe: programs such as ripgrep take a pipe for their input.
		null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return ours, nil, err
		}
		theirs = append(theirs, uintptr(null))
	}
	ours.stdout, ours.stderr = open(readEnd), open(readEnd)
	return ours, theirs, err
}

var buffers = sync.Pool{New: func() any { return new([wire.ChunkSize]byte) }}

// relay copies a pipe to out. finish, called when the command has ended,
// returns once all that it wrote is sent. A background process may keep the
// pipe open after that, and its output is then read and dropped, so that it
// neither blocks nor dies of SIGPIPE.
func relay(pipe *os.File, out io.Writer) (finish func()) {
	sent := make(chan struct{})
	go func() {
		defer pipe.Close()
		buffer := buffers.Get().(*[wire.ChunkSize]byte)
		forward := func(from io.Reader) error {
			for {
				n, err := from.Read(buffer[:])
				if err != nil {
					return err
				}
				if _, err := out.Write(buffer[:n]); err != nil {
					out = io.Discard // nobody listens, but the command must not block
				}
			}
		}
		interrupted := errors.Is(forward(pipe), os.ErrDeadlineExceeded)
		if interrupted {
			_ = pipe.SetReadDeadline(time.Time{})
			// The workload can open the pipe and empty it first, so the wait has an end.
			_ = forward(io.LimitReader(patientReader{pipe}, pending(pipe)))
			_ = pipe.SetReadDeadline(time.Time{})
		}
		buffers.Put(buffer)
		close(sent)
		if interrupted {
			_, _ = io.Copy(io.Discard, pipe)
		}
	}()
	return func() {
		_ = pipe.SetReadDeadline(time.Now()) // fails if the pipe has already ended
		<-sent
	}
}

// patientReader gives up on a read that has to wait.
type patientReader struct{ pipe *os.File }

func (r patientReader) Read(p []byte) (int, error) {
	_ = r.pipe.SetReadDeadline(time.Now().Add(time.Second))
	return r.pipe.Read(p)
}

// pending returns how many bytes wait in a pipe.
func pending(pipe *os.File) (count int64) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
			count = int64(n)
		})
	}
	return count
}

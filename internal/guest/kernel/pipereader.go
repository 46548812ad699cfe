//go:build linux

package kernel

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A pipeReader always drains a kernel's stdout or stderr, so that no writer blocks between cells. It copies to
// the running cell's stream, or else discards.
type pipeReader struct {
	pipe syscall.RawConn

	mu     sync.Mutex
	out    io.Writer
	buffer [32 << 10]byte
}

func newPipeReader(pipe *os.File, out io.Writer) *pipeReader {
	raw, _ := pipe.SyscallConn() // fails only for a nil file
	t := &pipeReader{pipe: raw, out: out}
	go func() {
		defer pipe.Close()
		for ended := false; !ended; {
			failed := raw.Read(func(fd uintptr) bool {
				t.mu.Lock()
				defer t.mu.Unlock()
				n, err := t.copyOnce(fd)
				again := errors.Is(err, unix.EAGAIN)
				ended = n <= 0 && !again && !errors.Is(err, unix.EINTR)
				return !again
			})
			ended = ended || failed != nil
		}
	}()
	return t
}

func (t *pipeReader) copyOnce(fd uintptr) (int, error) {
	n, err := unix.Read(int(fd), t.buffer[:])
	if n > 0 {
		_, _ = t.out.Write(t.buffer[:n]) // the kernel goes on if nobody listens
	}
	return n, err
}

// redirect sends what has been written so far to the present writer, and the rest to out.
func (t *pipeReader) redirect(out io.Writer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drainLocked()
	t.out = out
}

// drain returns once the writer has all that has been written so far.
func (t *pipeReader) drain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drainLocked()
}

func (t *pipeReader) drainLocked() {
	_ = t.pipe.Control(func(fd uintptr) { // a pipe that has ended is empty
		pending, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		for left, n := int(pending), 1; left > 0 && n > 0; left -= n {
			n, _ = t.copyOnce(fd)
		}
	})
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (w *tailBuffer) Write(p []byte) (int, error) {
	const kept = 2 << 10
	*w = append(*w, p...)
	*w = (*w)[max(0, len(*w)-kept):]
	return len(p), nil
}

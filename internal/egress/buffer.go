package egress

import (
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A pipeBuffer joins a writer to a reader, who takes at once all that was written meanwhile.
// The writer waits while it holds a frame's worth.
type pipeBuffer struct {
	mu      sync.Mutex
	changed sync.Cond
	data    bytes.Buffer
	// end is set once it is closed. The reader gets it after the data.
	end error
}

func newPipeBuffer() *pipeBuffer {
	b := new(pipeBuffer)
	b.changed.L = &b.mu
	return b
}

func (b *pipeBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.data.Len() > 0 && b.data.Len()+len(p) > wire.MaxReply && b.end == nil {
		b.changed.Wait()
	}
	if b.end != nil {
		return 0, io.ErrClosedPipe
	}
	b.changed.Broadcast()
	return b.data.Write(p)
}

func (b *pipeBuffer) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.data.Len() == 0 {
		if b.end != nil {
			return 0, b.end
		}
		b.changed.Wait()
	}
	b.changed.Broadcast()
	return b.data.Read(p)
}

func (b *pipeBuffer) close(end error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end = cmp.Or(b.end, end)
	b.changed.Broadcast()
}

// readAheadAfter is how much of a body is read before it counts as a download.
const readAheadAfter = 1 << 20

// A readAhead body gives large reads once it has proved long. TLS alone gives 16 KiB
// at a time, and each read of a text body is sent on as a chunk of its own.
type readAhead struct {
	body   io.ReadCloser
	read   int
	buffer *pipeBuffer
}

func (r *readAhead) Read(p []byte) (int, error) {
	if r.read >= readAheadAfter {
		return r.buffer.Read(p)
	}
	n, err := r.body.Read(p)
	if err == nil {
		r.read += n
	}
	if r.read >= readAheadAfter {
		go func() {
			_, err := io.Copy(r.buffer, r.body)
			r.buffer.close(cmp.Or(err, io.EOF))
		}()
	}
	return n, err
}

func (r *readAhead) Close() error {
	r.buffer.close(io.ErrClosedPipe)
	return r.body.Close()
}

package egress

import (
	"io"
	"net"
	"time"
)

// lingerTimeout is how long a client may go on sending once its connection has been closed. Many read an early
// answer, such as a 401, only after their whole upload, and a reset would lose it.
const lingerTimeout = 30 * time.Second

// newPipe returns a connection for an HTTP server, and its other end, to splice to a client's stream.
//
// It is a net.Pipe, except that what the server writes is buffered. TLS writes 16 KiB at a time, and each frame
// to the guest costs several wake-ups, so a frame takes all that was written while the last one was sent.
func newPipe() (server net.Conn, client io.ReadWriteCloser) {
	near, far := net.Pipe()
	replies := newPipeBuffer()
	return serverEnd{near, replies}, &clientEnd{requests: far, replies: replies}
}

type serverEnd struct {
	net.Conn
	replies *pipeBuffer
}

func (e serverEnd) Write(p []byte) (int, error) { return e.replies.Write(p) }

func (e serverEnd) Close() error {
	e.replies.close(io.EOF)
	return e.Conn.Close()
}

type clientEnd struct {
	requests net.Conn
	replies  *pipeBuffer
	// refusedAt is when the server first took no more.
	refusedAt time.Time
}

func (e *clientEnd) Read(p []byte) (int, error) { return e.replies.Read(p) }
func (e *clientEnd) CloseWrite() error          { return e.requests.Close() }

func (e *clientEnd) Write(p []byte) (int, error) {
	if e.refusedAt.IsZero() {
		if _, err := e.requests.Write(p); err != nil {
			e.refusedAt = time.Now()
		}
	} else if time.Since(e.refusedAt) > lingerTimeout {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

func (e *clientEnd) Close() error {
	e.replies.close(io.EOF)
	return e.requests.Close()
}

package preview

import (
	"bufio"
	"io"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// lingerTimeout is how long the rest of an unwanted upload is drained. Many clients read no response until they
// have sent everything, and would otherwise see only a connection reset.
const lingerTimeout = 2 * time.Second

// A client is the downstream side of an exchange: the request's body and the response's writer. There is a
// deadline for each read and write, and none for the whole.
type client struct {
	writer       http.ResponseWriter
	control      *http.ResponseController
	stallTimeout time.Duration
	// header is kept apart until it is sent, so that none of it ends up on an error of ours.
	header http.Header

	reading  sync.Mutex
	body     io.Reader
	bodyRead atomic.Bool

	// mu keeps a deadline from being extended after abort has set it.
	mu       sync.Mutex
	closed   bool
	sent     Sent
	hijacked net.Conn
}

func newClient(w http.ResponseWriter, r *http.Request, stallTimeout time.Duration) *client {
	c := &client{
		writer: w, control: http.NewResponseController(w),
		stallTimeout: stallTimeout, header: http.Header{}, body: r.Body,
	}
	c.bodyRead.Store(r.ContentLength == 0)
	_ = c.control.EnableFullDuplex() // HTTP/2 always is
	return c
}

// extendDeadline gives the client another stall timeout, unless the exchange has ended.
func (c *client) extendDeadline(setDeadline func(time.Time) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	_ = setDeadline(time.Now().Add(c.stallTimeout))
	return nil
}

func (c *client) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.bodyRead.Load() {
		return 0, io.EOF
	}
	if err := c.extendDeadline(c.control.SetReadDeadline); err != nil {
		return 0, err
	}
	n, err := c.body.Read(p)
	if err == io.EOF {
		c.bodyRead.Store(true)
		// From here net/http reads only to notice a hang-up, and a deadline would look like one.
		_ = c.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

func (c *client) Header() http.Header { return c.header }

func (c *client) WriteHeader(status int) {
	header := c.writer.Header()
	header["Content-Type"] = nil // or net/http would guess one
	maps.Copy(header, c.header)
	c.header = header // for trailers
	if !c.bodyRead.Load() {
		header.Set("Connection", "close")
	}
	c.mu.Lock()
	c.sent.Status = status
	c.mu.Unlock()
	c.writer.WriteHeader(status)
}

func (c *client) Write(p []byte) (int, error) {
	if err := c.extendDeadline(c.control.SetWriteDeadline); err != nil {
		return 0, err
	}
	n, err := c.writer.Write(p)
	c.sent.Bytes += int64(n)
	return n, err
}

// FlushError is for http.ResponseController.
func (c *client) FlushError() error {
	if err := c.extendDeadline(c.control.SetWriteDeadline); err != nil {
		return err
	}
	return c.control.Flush()
}

// Hijack is for http.ResponseController.
func (c *client) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || !c.bodyRead.Load() {
		return nil, nil, http.ErrNotSupported
	}
	conn, buffered, err := c.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	c.hijacked, c.sent.Status = conn, http.StatusSwitchingProtocols
	_ = conn.SetWriteDeadline(time.Now().Add(c.stallTimeout))
	return writeTimeoutConn{conn, c.stallTimeout}, buffered, nil
}

// abort interrupts the reads and writes that wait for the client.
func (c *client) abort() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	if c.hijacked != nil {
		_ = c.hijacked.Close()
		return
	}
	if c.sent.Status != 0 {
		_ = c.control.SetWriteDeadline(time.Now())
	}
	if !c.bodyRead.Load() {
		_ = c.control.SetReadDeadline(time.Now())
	}
}

// finish returns once nothing reads the body any more, which net/http forbids after its handler.
func (c *client) finish() Sent {
	if c.hijacked == nil && c.sent.Status != 0 {
		_ = c.FlushError() // this also gives time for what net/http writes last
	}
	c.mu.Lock()
	aborted := c.closed
	c.closed = true
	c.mu.Unlock()
	if !aborted && !c.bodyRead.Load() {
		_ = c.control.SetReadDeadline(time.Now().Add(lingerTimeout))
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.bodyRead.Load() && c.hijacked == nil {
		_ = c.control.SetReadDeadline(time.Time{})
	} else if !c.bodyRead.Load() {
		_, _ = io.Copy(io.Discard, c.body)
	}
	return c.sent
}

package rest

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// A request may take as long as its run, and a transfer as long as its file needs. So there is a deadline for
// each read and write, and none for the whole request.

const (
	// writeChunk is how much a client must take within one stall timeout.
	writeChunk    = 64 << 10
	lingerTimeout = 2 * time.Second
)

// A response is a ResponseWriter that gives up on a client that stops reading.
type response struct {
	http.ResponseWriter
	control      *http.ResponseController
	stallTimeout time.Duration
	meter        rateMeter
	status       int
	written      int64
	// broken is set once the client is gone or cut off.
	broken  bool
	tooSlow bool
}

func (r *response) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(data []byte) (total int, err error) {
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	}
	for total < len(data) && err == nil {
		var n int
		start := r.extendDeadline()
		n, err = r.ResponseWriter.Write(data[total:min(len(data), total+writeChunk)])
		total += n
		if err == nil {
			err = r.checkRate(n, start)
		}
	}
	r.written += int64(total)
	r.broken = r.broken || err != nil
	return total, err
}

func (r *response) flush() error {
	start := r.extendDeadline()
	if err := r.control.Flush(); err != nil {
		return err
	}
	return r.checkRate(0, start)
}

func (r *response) extendDeadline() (now time.Time) {
	now = time.Now()
	if !r.tooSlow {
		_ = r.control.SetWriteDeadline(now.Add(r.stallTimeout))
	}
	return now
}

// checkRate disconnects a client that is too slow, by setting a write deadline in the past.
func (r *response) checkRate(n int, start time.Time) error {
	err := r.meter.record(n, start)
	if err != nil {
		r.tooSlow = true
		_ = r.control.SetWriteDeadline(start)
	}
	return err
}

// Unwrap lets http.ResponseController reach the underlying writer.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// content is a request body that gives up on a client that stops sending.
type content struct {
	body         io.Reader
	control      *http.ResponseController
	stallTimeout time.Duration
	meter        rateMeter
	ended        bool
}

func (c *content) Read(into []byte) (int, error) {
	if c.ended {
		return 0, io.EOF
	}
	start := time.Now()
	_ = c.control.SetReadDeadline(start.Add(c.stallTimeout))
	n, err := c.body.Read(into)
	c.ended = errors.Is(err, io.EOF)
	if c.ended {
		// From here net/http reads only to notice a hang-up, and a deadline would look like one.
		_ = c.control.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = protocol.Errorf(protocol.CodeValidation, "the request body broke off or stalled before its end")
	} else if c.meter.record(n, start) != nil {
		err = protocol.Errorf(protocol.CodeAtCapacity,
			"the request body came at under %d MiB a second while others waited for its memory; "+
				"try again later, or send files as %s", minRate>>20, mediaBytes)
	}
	return n, err
}

// linger drains the rest of a rejected upload, for a short time. Many clients read no response until they have
// sent everything, and would otherwise see only a connection reset.
func (c *call) linger() {
	_ = c.response.control.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.request.Body)
}

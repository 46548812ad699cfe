package rest

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// A request may take as long as its run, and a transfer as long as its file.
// So deadlines bind each read and write, and never the whole.

const (
	// writeChunk is how much a client must take within one stall timeout.
	writeChunk = 64 << 10
	lingerTime = 2 * time.Second
)

// A response is a ResponseWriter that gives up on a client that stops reading.
type response struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	pace     pace
	status   int
	written  int64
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
		began := r.renew()
		n, err = r.ResponseWriter.Write(data[total:min(len(data), total+writeChunk)])
		total += n
		if err == nil {
			err = r.keepPace(n, began)
		}
	}
	r.written += int64(total)
	r.broken = r.broken || err != nil
	return total, err
}

func (r *response) flush() error {
	began := r.renew()
	if err := r.control.Flush(); err != nil {
		return err
	}
	return r.keepPace(0, began)
}

func (r *response) renew() (now time.Time) {
	now = time.Now()
	if !r.tooSlow {
		_ = r.control.SetWriteDeadline(now.Add(r.patience))
	}
	return now
}

// keepPace cuts off a client that is too slow as it would one that has stalled: by a deadline that has passed.
func (r *response) keepPace(n int, began time.Time) error {
	err := r.pace.moved(n, began)
	if err != nil {
		r.tooSlow = true
		_ = r.control.SetWriteDeadline(began)
	}
	return err
}

// Unwrap serves http.ResponseController.
func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// content is a request body that gives up on a client that stops sending.
type content struct {
	body     io.Reader
	control  *http.ResponseController
	patience time.Duration
	pace     pace
	ended    bool
}

func (c *content) Read(into []byte) (int, error) {
	if c.ended {
		return 0, io.EOF
	}
	began := time.Now()
	_ = c.control.SetReadDeadline(began.Add(c.patience))
	n, err := c.body.Read(into)
	if c.ended = errors.Is(err, io.EOF); c.ended {
		// From here net/http reads only to notice a hang-up, and a deadline would look like one.
		_ = c.control.SetReadDeadline(time.Time{})
	} else if err != nil {
		err = protocol.Errorf(protocol.CodeValidation, "the request body broke off or stalled before its end")
	} else if c.pace.moved(n, began) != nil {
		err = protocol.Errorf(protocol.CodeAtCapacity, "the request body came at under %d MiB a second while others waited for its memory; try again later, or send files as %s", minRate>>20, mediaBytes)
	}
	return n, err
}

// linger takes the rest of a refused upload for a moment. Many clients read no
// response until they have sent everything, and would see only a reset.
func (c *call) linger() {
	_ = c.response.control.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c.request.Body)
}

package rest

import (
	"errors"
	"io"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
)

// Bodies and replies count against a server-wide memory budget, and memory is reserved before it is allocated.
// quota.Memory says how overdrafts keep requests from deadlocking on it.

// minRate is the slowest transfer, in bytes a second, that is allowed while a request holds memory that others
// wait for.
const minRate = 1 << 20

// retainedCopies is the multiple of its size that a body is charged before and after it is decoded: once for
// itself, and once for the garbage collector's headroom.
const retainedCopies = 2

var errTooSlow = errors.New("the client is too slow for a request that holds memory which others wait for")

// openReservations starts to charge the call's body and reply to its key, until releaseReservations.
func (c *call) openReservations(memory *quota.Memory) {
	body, reply := quota.Bodies, quota.Events
	// These routes unblock or cancel a run, which may be the very one that holds the memory, so they must not
	// wait for it.
	switch c.route.name {
	case "answerCall":
		body = quota.Urgent
	case "cancelRun":
		reply = quota.Urgent
	}
	c.bodyMemory, c.replyMemory = memory.Open(c.caller.KeyID, body), memory.Open(c.caller.KeyID, reply)
	c.ctx = quota.WithReservation(c.ctx, c.replyMemory)
}

func (c *call) releaseReservations() {
	c.bodyMemory.Release()
	c.replyMemory.Release()
}

// A countedBody is charged for as it arrives, so a client that only announces a large one holds nothing.
type countedBody struct {
	call *call
	size int64
}

func (b *countedBody) Read(into []byte) (int, error) {
	c := b.call
	n, err := c.content.Read(into)
	b.size += int64(n)
	cost := retainedCopies * int64(n)
	if errors.Is(err, io.EOF) { // before io.ReadAll makes the first copy
		cost += (quota.BodyCopies - retainedCopies) * b.size
	}
	if reserveErr := c.bodyMemory.Reserve(c.request.Context(), cost); reserveErr != nil {
		return n, reserveErr
	}
	return n, err
}

// A rateMeter measures how far a client is behind minRate, in one direction. Only time spent waiting for the
// client counts.
type rateMeter struct {
	call   *call
	behind time.Duration
}

// record counts a read or write of n bytes. It fails once the client is a whole stall timeout behind, if other
// requests are waiting for the memory that this one holds.
func (m *rateMeter) record(n int, start time.Time) error {
	m.behind = max(0, m.behind+time.Since(start)-time.Duration(n)*time.Second/minRate)
	c := m.call
	if m.behind > c.response.stallTimeout && (c.bodyMemory.BlocksOthers() || c.replyMemory.BlocksOthers()) {
		return errTooSlow
	}
	return nil
}

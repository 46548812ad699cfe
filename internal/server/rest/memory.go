package rest

import (
	"errors"
	"io"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
)

// minRate, in bytes a second, is what a client must keep up while its request holds memory that others wait for.
const minRate = 1 << 20

// heldCopies is what a body costs before and after it is decoded: itself, and as much again for the garbage collector's slack.
const heldCopies = 2

var errTooSlow = errors.New("the client is too slow for a request that holds memory which others wait for")

// openHolds has all that a call reads into memory counted, until releaseHolds.
func (c *call) openHolds(memory *quota.Memory) {
	body, answer := quota.Bodies, quota.Events
	// The run that these end or let go on may be the one that has the memory.
	switch c.route.name {
	case "answerCall":
		body = quota.Urgent
	case "cancelRun":
		answer = quota.Urgent
	}
	c.bodyHold, c.answerHold = memory.Open(c.caller.KeyID, body), memory.Open(c.caller.KeyID, answer)
	c.ctx = quota.WithReservation(c.ctx, c.answerHold)
}

func (c *call) releaseHolds() {
	c.bodyHold.Release()
	c.answerHold.Release()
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
	cost := heldCopies * int64(n)
	if errors.Is(err, io.EOF) { // before io.ReadAll makes the first copy
		cost += (quota.BodyCopies - heldCopies) * b.size
	}
	if refusal := c.bodyHold.Reserve(c.request.Context(), cost); refusal != nil {
		return n, refusal
	}
	return n, err
}

// A pace is how far a client is behind minRate, in one direction. Only the time spent waiting for the client counts.
type pace struct {
	call   *call
	behind time.Duration
}

// moved notes a read or write of n bytes, and fails once the client is a stall timeout behind and in others' way.
func (p *pace) moved(n int, began time.Time) error {
	p.behind = max(0, p.behind+time.Since(began)-time.Duration(n)*time.Second/minRate)
	if c := p.call; p.behind > c.response.patience && (c.bodyHold.BlocksOthers() || c.answerHold.BlocksOthers()) {
		return errTooSlow
	}
	return nil
}

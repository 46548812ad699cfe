package guestclient

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Freeze keeps the workload's processes stopped while action runs. The guest also resumes them if the call's
// stream closes.
func (c *Client) Freeze(ctx context.Context, action func() error) error {
	call, err := c.open(ctx, wire.Request{Method: wire.Freeze})
	if err != nil {
		return err
	}
	defer call.close()
	if err := call.awaitFrozen(); err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	if err := call.Send(wire.KindEnd, nil); err != nil {
		return call.streamError(err)
	}
	return call.finish(nil, nil)
}

// A Pause is a workload whose processes are frozen. That lasts no longer than the connection.
type Pause struct {
	call *call
	// ended is closed once err says why the workload is no longer frozen.
	ended chan struct{}
	err   error
}

// Pause freezes the workload until Resume, or until ctx ends. It returns once no process runs.
func (c *Client) Pause(ctx context.Context) (*Pause, error) {
	call, err := c.open(ctx, wire.Request{Method: wire.Pause})
	if err != nil {
		return nil, err
	}
	if err := call.awaitFrozen(); err != nil {
		call.close()
		return nil, err
	}
	call.noTimeout.Store(true)
	_ = call.conn.SetReadDeadline(time.Time{})
	p := &Pause{call: call, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer call.close()
		p.err = call.finish(nil, nil)
	}()
	return p, nil
}

func (c *call) awaitFrozen() error {
	kind, _, err := c.receive()
	if err == nil && kind != wire.KindItem {
		return c.unexpected(kind)
	}
	return err
}

// Holds reports whether the workload is still frozen. It is false for nil.
func (p *Pause) Holds() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Resume returns once the processes run again. It fails with wire.Ended if the guest had to kill them.
func (p *Pause) Resume() error {
	defer time.AfterFunc(replyTimeout, func() {
		_ = p.call.client.abandon(errors.New("it did not resume its processes in time"))
	}).Stop()
	if p.Holds() {
		_ = p.call.Send(wire.KindEnd, nil) // the receiving side sees a broken stream too
	}
	<-p.ended
	return p.err
}

// HasLeftovers reports whether a command or a cell left a process running.
func (c *Client) HasLeftovers(ctx context.Context) (found bool, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.Leftovers}, &found)
	return found, err
}

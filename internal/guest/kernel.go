package guest

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// CellOutput takes what a cell produces, from one goroutine. Its writers must not fail.
type CellOutput struct {
	Stdout, Stderr io.Writer
	// Results gets a line of JSON for each result, of any length.
	Results io.Writer
	// Began, if set, is called when the kernel takes the cell.
	Began func()
}

// RunCell runs a cell once those before it in its kernel have ended. Cancelling
// ctx ends the wait or interrupts the cell, and RunCell then returns how it
// ended together with the context's error.
func (c *Client) RunCell(ctx context.Context, cell wire.Cell, output CellOutput) (end wire.CellEnd, err error) {
	if ctx.Err() != nil {
		return end, context.Cause(ctx)
	}
	call, err := c.open(context.WithoutCancel(ctx), wire.Request{Method: wire.RunCell, Cell: &cell})
	if err != nil {
		return end, err
	}
	defer call.close()
	call.unhurried.Store(true)

	overdue := &deadline{expire: func() { call.abort(c.giveUp(errors.New("it did not end a cell in time"))) }}
	defer overdue.stop()
	defer context.AfterFunc(ctx, func() {
		overdue.within(killGrace)
		_ = call.Send(wire.KindEnd, nil) // the receiving side sees a broken stream too
	})()
	writers := map[wire.Kind]io.Writer{wire.KindData: output.Stdout, wire.KindStderr: output.Stderr, wire.KindItem: output.Results}
	err = call.finish(&end, func(kind wire.Kind, data []byte) error {
		switch {
		case writers[kind] == nil:
			return call.unexpected(kind)
		case kind == wire.KindItem && len(data) == 0:
			overdue.within(cell.Timeout + killGrace)
			if output.Began != nil {
				output.Began()
			}
			return nil
		}
		defer overdue.pause()() // the delay is our own reader's
		_, err := writers[kind].Write(data)
		return err
	})
	if ctx.Err() != nil && !errors.Is(err, ErrGone) {
		err = context.Cause(ctx)
	}
	return end, err
}

// Kernels lists the running kernels.
func (c *Client) Kernels(ctx context.Context) (kernels []wire.KernelInfo, err error) {
	err = c.ask(ctx, wire.Request{Method: wire.ListKernels}, &kernels)
	return kernels[:min(len(kernels), wire.MaxKernels)], err
}

// StopKernels ends the kernels of a context, with all that they started.
func (c *Client) StopKernels(ctx context.Context, name string) error {
	return c.ask(ctx, wire.Request{Method: wire.StopKernels, Cell: &wire.Cell{Context: name}}, nil)
}

// A deadline calls expire when its time is up. Time does not pass while it is paused.
type deadline struct {
	expire func()

	mu              sync.Mutex
	at              time.Time
	timer           *time.Timer
	paused, stopped bool
}

// within sets the deadline, unless it has an earlier one.
func (d *deadline) within(duration time.Duration) {
	d.change(func() {
		if at := time.Now().Add(duration); d.at.IsZero() || at.Before(d.at) {
			d.at = at
		}
	})
}

func (d *deadline) pause() (resume func()) {
	since := time.Now()
	d.change(func() { d.paused = true })
	return func() {
		d.change(func() {
			if d.paused = false; !d.at.IsZero() {
				d.at = d.at.Add(time.Since(since))
			}
		})
	}
}

func (d *deadline) stop() { d.change(func() { d.stopped = true }) }

func (d *deadline) change(apply func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if apply(); d.timer != nil {
		d.timer.Stop()
	}
	if !d.at.IsZero() && !d.paused && !d.stopped {
		d.timer = time.AfterFunc(time.Until(d.at), d.expire)
	}
}

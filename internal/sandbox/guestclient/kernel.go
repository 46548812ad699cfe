package guestclient

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// CellOutput takes what a cell produces, from one goroutine. Its writers must not fail.
type CellOutput struct {
	Stdout, Stderr io.Writer
	// Results gets a line of JSON for each wire.CellItem, of any length.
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
	call.noTimeout.Store(true)

	watchdog := &deadline{expire: func() { call.abort(c.abandon(errors.New("it did not end a cell in time"))) }}
	defer watchdog.stop()
	began, leave := c.cells.watch(call.ctx, func() {
		call.abort(c.abandon(errors.New("it did not begin a cell in time")))
	})
	defer leave()
	defer context.AfterFunc(ctx, func() {
		watchdog.tighten(killGrace)
		_ = call.Send(wire.KindEnd, nil) // the receiving side sees a broken stream too
	})()
	writers := map[wire.Kind]io.Writer{
		wire.KindData: output.Stdout, wire.KindStderr: output.Stderr, wire.KindItem: output.Results,
	}
	err = call.finish(&end, func(kind wire.Kind, data []byte) error {
		switch {
		case writers[kind] == nil:
			return call.unexpected(kind)
		case kind == wire.KindItem && len(data) == 0:
			began()
			watchdog.tighten(cell.Timeout + killGrace)
			if output.Began != nil {
				output.Began()
			}
			return nil
		}
		defer watchdog.pause(len(data))()
		_, err := writers[kind].Write(data)
		return err
	})
	if ctx.Err() != nil && !errors.Is(err, ErrGone) {
		err = context.Cause(ctx)
	}
	end.Duration = max(0, end.Duration)
	return end, err
}

// Kernels lists the running kernels.
func (c *Client) Kernels(ctx context.Context) (kernels []wire.KernelInfo, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.ListKernels}, &kernels)
	kernels = kernels[:min(len(kernels), wire.MaxKernels)]
	for i := range kernels {
		kernels[i].StartedAt = sanitizeTime(kernels[i].StartedAt)
	}
	return kernels, err
}

// ForkKernel gives call.NewContext a copy of the Python kernel of call.Context, with call.Env added.
func (c *Client) ForkKernel(ctx context.Context, call wire.Cell) (info wire.KernelInfo, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.ForkKernel, Cell: &call}, &info)
	info.StartedAt = sanitizeTime(info.StartedAt)
	return info, err
}

// StopKernels ends the kernels of a context, with all that they started.
func (c *Client) StopKernels(ctx context.Context, name string) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.StopKernels, Cell: &wire.Cell{Context: name}}, nil)
}

// cellStartTimeout is above the guest's own for a kernel to start.
const cellStartTimeout = 3 * time.Minute

// A cellQueue tells a cell that waits for others from one that its guest will never begin.
type cellQueue struct {
	running, ended atomic.Int64
}

// watch calls expire if a whole cellStartTimeout passes in which no cell runs or ends.
// Call began once the cell does, and leave when it is over, from one goroutine.
func (q *cellQueue) watch(ctx context.Context, expire func()) (began, leave func()) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		for ended := q.ended.Load(); sleep(ctx, cellStartTimeout) == nil; ended = q.ended.Load() {
			if q.running.Load() == 0 && q.ended.Load() == ended {
				expire()
			}
		}
	}()
	var runs int64
	began = func() {
		q.running.Add(1 - runs)
		runs = 1
		stop()
	}
	return began, func() {
		stop()
		q.ended.Add(1)
		q.running.Add(-runs)
	}
}

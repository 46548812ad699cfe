package guestclient

import (
	"context"
	"errors"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// StartProcess starts a command that runs on its own, under the call's id.
func (c *Client) StartProcess(
	ctx context.Context, process wire.ProcessCall, command wire.Command,
) (info wire.ProcessInfo, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.StartProcess, Process: &process, Command: &command}, &info)
	return sanitizeProcess(info), err
}

// AskProcess gets, deletes, signals or resizes a process, and describes it.
func (c *Client) AskProcess(
	ctx context.Context, method wire.Method, process wire.ProcessCall,
) (info wire.ProcessInfo, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: method, Process: &process}, &info)
	return sanitizeProcess(info), err
}

// Processes lists the processes, newest first.
func (c *Client) Processes(ctx context.Context) (all []wire.ProcessInfo, err error) {
	call, err := c.open(ctx, wire.Request{Method: wire.ListProcesses, Process: &wire.ProcessCall{}})
	if err != nil {
		return nil, err
	}
	defer call.close()
	err = call.finish(nil, func(kind wire.Kind, payload []byte) error {
		if kind != wire.KindItem || len(all) == wire.MaxProcesses {
			return call.unexpected(kind)
		}
		var info wire.ProcessInfo
		err := call.decode(payload, &info)
		all = append(all, sanitizeProcess(info))
		return err
	})
	return all, err
}

// WriteProcess returns how much of data the process took within wire.InputTimeout.
// If that is all, thenClose ends its input.
func (c *Client) WriteProcess(ctx context.Context, id string, data []byte, thenClose bool) (taken int, err error) {
	began := time.Now()
	err = c.roundTrip(ctx, wire.Request{
		Method: wire.WriteProcess, Process: &wire.ProcessCall{ID: id, Data: data, Close: thenClose},
	}, &taken)
	if err == nil && taken <= 0 && len(data) > 0 { // or a guest that did not wait would have the caller spin
		err = sleep(ctx, wire.InputTimeout/10-time.Since(began))
	}
	return max(0, min(taken, len(data))), err
}

// ReadProcess hands receive the output that read asks for, each piece with
// the size of the gap before it. data is valid until receive returns. With
// Follow it goes on until the process ends; without, only the first piece has a gap.
func (c *Client) ReadProcess(
	ctx context.Context, read wire.ProcessCall, receive func(data []byte, dropped int64) error,
) (info wire.ProcessInfo, err error) {
	from, follow := read.From, read.Follow
	call, err := c.open(ctx, wire.Request{Method: wire.ReadProcess, Process: &read})
	if err != nil {
		return info, err
	}
	defer call.close()
	call.noTimeout.Store(follow)
	var dropped, received int64
	err = call.finish(&info, func(kind wire.Kind, payload []byte) error {
		if kind == wire.KindItem && dropped == 0 && (follow || received == 0) {
			if err := call.decode(payload, &dropped); err != nil {
				return err
			}
			if dropped > 0 && dropped <= maxOffset-from {
				from += dropped
				return nil
			}
		}
		if kind != wire.KindData || len(payload) == 0 {
			return call.unexpected(kind)
		}
		received += int64(len(payload))
		if !follow && received > wire.KeptOutput {
			return c.abandon(errors.New("it sent more output than it keeps"))
		}
		defer func() { dropped = 0 }()
		return receive(payload, dropped)
	})
	if err == nil && follow && info.Exit == nil {
		err = c.abandon(errors.New("it ended the output of a process that still runs"))
	}
	return sanitizeProcess(info), err
}

package guestclient

import (
	"bytes"
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// InstallModules replaces the files under wire.ModuleDir, which are given by relative path.
func (c *Client) InstallModules(ctx context.Context, files map[string][]byte) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.InstallModules, Modules: files}, nil)
}

type toolCall struct {
	socket string
	line   []byte
}

// ToolCalls returns the handler of wire.CallTools, which answers wire.MaxToolCalls
// at once. answer gets a hostile socket and line, the latter cut after one byte more
// than limit, and returns a line. Its context ends if the program hangs up.
func ToolCalls(limit int, answer func(ctx context.Context, socket string, line []byte) []byte) Handler {
	slots := make(chan struct{}, wire.MaxToolCalls)
	return func(ctx context.Context, _ wire.Request, stream *wire.Stream) (any, error) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		calls := make(chan toolCall)
		go func() {
			defer close(calls)
			defer hangUp()
			for call, ok := readToolCall(stream, limit); ok; call, ok = readToolCall(stream, limit) {
				calls <- call
			}
		}()
		// The guest has this long to take an answer, and to send the next call or hang up.
		watchdog := time.AfterFunc(requestTimeout, func() { _ = stream.Close() })
		defer watchdog.Stop()
		for call := range calls {
			watchdog.Stop()
			reply := answer(ctx, call.socket, call.line)
			watchdog.Reset(requestTimeout)
			_, _ = stream.Writer(wire.KindData).Write(reply) // the reader sees a broken stream too
		}
		return nil, nil
	}
}

func readToolCall(stream *wire.Stream, limit int) (call toolCall, ok bool) {
	for first, last := true, false; !last; first = false {
		kind, piece, err := stream.Receive()
		if err != nil || kind != wire.KindData {
			return toolCall{}, false
		}
		piece, last = bytes.CutSuffix(piece, []byte("\n"))
		if first {
			socket, rest, _ := bytes.Cut(piece, []byte(" "))
			call.socket, piece = string(socket), rest
		}
		call.line = append(call.line, piece[:min(len(piece), limit+1-len(call.line))]...)
	}
	return call, true
}

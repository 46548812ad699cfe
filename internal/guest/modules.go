package guest

import (
	"context"
	"io"
	"time"

	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// InstallModules replaces the files under wire.ModuleDir, which are given by relative path.
func (c *Client) InstallModules(ctx context.Context, files map[string][]byte) error {
	return c.ask(ctx, wire.Request{Method: wire.InstallModules, Modules: files}, nil)
}

// ToolCalls returns the handler of wire.CallTool. answer gets a hostile socket
// and line, the latter cut after one byte more than limit, and its context ends
// if the program hangs up. The handler holds wire.MaxToolCalls lines at most.
func ToolCalls(limit int64, answer func(ctx context.Context, socket string, line []byte) []byte) Handler {
	slots := make(chan struct{}, wire.MaxToolCalls)
	return func(ctx context.Context, request wire.Request, stream *wire.Stream) (any, error) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		overdue := time.AfterFunc(requestPatience, func() { _ = stream.Close() })
		defer overdue.Stop()
		line, err := io.ReadAll(io.LimitReader(stream.Reader(), limit+1))
		if err != nil {
			return nil, err
		}
		overdue.Stop()

		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			defer hangUp()
			for err := error(nil); err == nil; {
				_, _, err = stream.Receive()
			}
		}()
		reply := answer(ctx, request.Socket, line)
		overdue.Reset(requestPatience)
		if _, err = stream.Writer(wire.KindData).Write(reply); err == nil {
			err = stream.Send(wire.KindEnd, nil)
		}
		<-closed // a stream must have one reader at a time
		return nil, err
	}
}

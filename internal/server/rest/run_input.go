package rest

import (
	"context"
	"errors"
	"io"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agent-spaces/spaces/protocol"
)

var errStdinCut = errors.New("the connection that carried the command's input closed before the input's end")

// signalRun is a route of its own, since a frame on the input's socket would wait behind unread input.
func (s *server) signalRun(c *call) (any, error) {
	var request protocol.ProcessSignal
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.Service.Runs(c.caller).Signal(c.ctx, c.spaceID(), c.runID(), request.Signal)
}

func (s *server) attachRun(c *call) (any, error) {
	if err := checkUpgrade(c.request, "give the operation its input as stdin"); err != nil {
		return nil, err
	}
	stdin, err := s.Service.Runs(c.caller).AttachStdin(c.ctx, c.spaceID(), c.runID())
	if err != nil {
		return nil, err
	}
	defer stdin.CloseWithError(errStdinCut) // a pipe keeps its first error, so this does nothing after eof
	conn, err := websocket.Accept(c.response, c.request, nil)
	if err != nil {
		return nil, nil //nolint:nilerr // Accept has answered
	}
	defer conn.CloseNow() //nolint:errcheck // the connection is finished either way
	conn.SetReadLimit(protocol.MaxInputBytes)

	ctx, stop := context.WithCancelCause(c.ctx)
	defer stop(nil)
	go func() { stop(copyFrames(context.WithoutCancel(ctx), conn, stdin)) }()
	go func() { stop(keepAlive(ctx, conn, s.StallTimeout)) }()
	select {
	case <-stdin.Done:
	case <-ctx.Done():
	}
	closeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.StallTimeout)
	defer cancel()
	if apiErr, ok := errors.AsType[*protocol.Error](context.Cause(ctx)); ok {
		c.errorCode = apiErr.Code
		stdin.CloseWithError(apiErr)
		_ = wsjson.Write(closeCtx, conn, protocol.Control{Type: protocol.ControlError, Error: apiErr})
	}
	stdin.CloseWithError(errStdinCut) // now, since the closing handshake may take seconds
	_ = conn.Close(websocket.StatusNormalClosure, "")
	return nil, nil
}

// copyFrames copies binary frames to stdin, and closes that at the frame eof.
func copyFrames(ctx context.Context, conn *websocket.Conn, stdin io.WriteCloser) error {
	buffer := make([]byte, 64<<10)
	for {
		kind, frame, err := conn.Reader(ctx)
		if err != nil {
			return err
		}
		if kind == websocket.MessageBinary {
			if _, err := io.CopyBuffer(stdin, frame, buffer); err != nil {
				return err
			}
			continue
		}
		text, err := io.ReadAll(frame)
		if err != nil {
			return err
		}
		var control protocol.Control
		if protocol.Decode(text, &control) != nil || control.Type != protocol.ControlEOF {
			return protocol.Errorf(protocol.CodeValidation,
				`the only text frame is {"type": "eof"}, and input goes in binary frames`)
		}
		return stdin.Close()
	}
}

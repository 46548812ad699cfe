package rest

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) attachProcess(c *call, sp space.Space) (any, error) {
	if err := checkUpgrade(c.request, "use the process's output and input routes"); err != nil {
		return nil, err
	}
	attached, err := c.processStream(sp).Attach(c.ctx, c.processID(), c.from())
	if err != nil {
		return nil, err
	}
	conn, err := websocket.Accept(c.response, c.request, nil)
	if err != nil {
		return nil, nil //nolint:nilerr // Accept has answered
	}
	defer conn.CloseNow() //nolint:errcheck // the connection is finished either way
	conn.SetReadLimit(protocol.MaxInputBytes)

	// Ending the context of a read or a write would close the socket before the last frame, so those do not take ctx.
	socketCtx := context.WithoutCancel(c.ctx)
	ctx, stop := context.WithCancelCause(c.ctx)
	defer stop(nil)
	go func() { stop(relayInput(ctx, conn, attached)) }()
	go func() { stop(keepAlive(ctx, conn, s.StallTimeout)) }()
	code, err := attached.Follow(ctx, func(data []byte, dropped int64) error {
		writeCtx, cancel := context.WithTimeout(socketCtx, s.StallTimeout)
		defer cancel()
		if dropped > 0 {
			err := wsjson.Write(writeCtx, conn, protocol.Control{Type: protocol.ControlDropped, Dropped: dropped})
			if err != nil {
				return err
			}
		}
		return conn.Write(writeCtx, websocket.MessageBinary, data)
	})
	last := protocol.Control{Type: protocol.ControlExit, ExitCode: &code}
	if apiErr, ok := errors.AsType[*protocol.Error](err); ok {
		last, c.errorCode = protocol.Control{Type: protocol.ControlError, Error: apiErr}, apiErr.Code
	} else if err != nil {
		return nil, nil //nolint:nilerr // the client has left or stalled
	}
	closeCtx, cancel := context.WithTimeout(socketCtx, s.StallTimeout)
	defer cancel()
	if wsjson.Write(closeCtx, conn, last) == nil {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
	return nil, nil
}

// checkUpgrade makes the checks of websocket.Accept first, so that they fail with an API error and not plain
// text.
func checkUpgrade(request *http.Request, alternative string) error {
	if fromAnotherHost(request) {
		return protocol.Errorf(protocol.CodeForbidden,
			"a page from %.200q may not attach; connect from the server's own origin, or send no Origin",
			request.Header.Get("Origin"))
	}
	if !strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
		return protocol.Errorf(protocol.CodeValidation, "this route needs a WebSocket; without one, %s", alternative)
	}
	return nil
}

// relayInput copies the client's frames to the process, until the client disconnects or a frame is rejected.
func relayInput(ctx context.Context, conn *websocket.Conn, attached *space.Attachment) error {
	for {
		kind, data, err := conn.Read(context.WithoutCancel(ctx))
		switch {
		case err != nil:
		case kind == websocket.MessageBinary:
			err = attached.Write(ctx, data)
		default:
			err = applyControl(ctx, attached, data)
		}
		if err != nil {
			return err
		}
	}
}

func applyControl(ctx context.Context, attached *space.Attachment, frame []byte) error {
	var control protocol.Control
	if err := protocol.Decode(frame, &control); err != nil {
		return protocol.Errorf(protocol.CodeValidation,
			"a text frame must be a control message, and input goes in binary frames: %v", err)
	}
	switch control.Type {
	case protocol.ControlResize:
		return attached.Resize(ctx, control.TerminalSize)
	case protocol.ControlEOF:
		return attached.CloseInput(ctx)
	default:
		return protocol.Invalid("type", "must be resize or eof, not %.40q", control.Type)
	}
}

// keepAlive sends pings, so that proxies do not close an idle socket, and returns when the socket is broken. A
// late pong is not an error: it may be queued behind input that the process has not read.
func keepAlive(ctx context.Context, conn *websocket.Conn, stallTimeout time.Duration) error {
	ticks := time.Tick(stallTimeout / 2)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		pingCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
		err := conn.Ping(pingCtx)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

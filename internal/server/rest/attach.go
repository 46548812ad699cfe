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
	if err := checkUpgrade(c.request); err != nil {
		return nil, err
	}
	attached, err := sp.Processes().Attach(c.ctx, c.processID(), c.from())
	if err != nil {
		return nil, err
	}
	conn, err := websocket.Accept(c.response, c.request, nil)
	if err != nil {
		return nil, nil //nolint:nilerr // Accept has answered
	}
	defer conn.CloseNow() //nolint:errcheck // nobody is left to tell
	conn.SetReadLimit(protocol.MaxInputBytes)

	// Ending the context of a read or a write would close the socket before the last frame, so those do not take ctx.
	socket := context.WithoutCancel(c.ctx)
	ctx, stop := context.WithCancelCause(c.ctx)
	defer stop(nil)
	go func() { stop(relayInput(ctx, conn, attached)) }()
	go func() { stop(keepAlive(ctx, conn, s.StallTimeout)) }()
	code, err := attached.Follow(ctx, func(data []byte, dropped int64) error {
		patient, cancel := context.WithTimeout(socket, s.StallTimeout)
		defer cancel()
		if dropped > 0 {
			if err := wsjson.Write(patient, conn, protocol.Control{Type: protocol.ControlDropped, Dropped: dropped}); err != nil {
				return err
			}
		}
		return conn.Write(patient, websocket.MessageBinary, data)
	})
	last := protocol.Control{Type: protocol.ControlExit, ExitCode: &code}
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		last, c.outcome = protocol.Control{Type: protocol.ControlError, Error: refusal}, refusal.Code
	} else if err != nil {
		return nil, nil //nolint:nilerr // the client has left or stalled
	}
	farewell, cancel := context.WithTimeout(socket, s.StallTimeout)
	defer cancel()
	if wsjson.Write(farewell, conn, last) == nil {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
	return nil, nil
}

// checkUpgrade refuses in the API's own words what websocket.Accept would in plain text.
func checkUpgrade(request *http.Request) error {
	if fromAnotherHost(request) {
		return protocol.Errorf(protocol.CodeForbidden, "a page from %.200q may not attach; connect from the server's own origin, or send no Origin", request.Header.Get("Origin"))
	}
	if !strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
		return protocol.Errorf(protocol.CodeValidation, "this route needs a WebSocket; without one, use the process's output and input routes")
	}
	return nil
}

// relayInput returns when the client leaves, or sends what is refused.
func relayInput(ctx context.Context, conn *websocket.Conn, attached *space.Attachment) error {
	for {
		kind, data, err := conn.Read(context.WithoutCancel(ctx))
		switch {
		case err != nil:
		case kind == websocket.MessageBinary:
			err = attached.Write(ctx, data)
		default:
			err = obey(ctx, attached, data)
		}
		if err != nil {
			return err
		}
	}
}

func obey(ctx context.Context, attached *space.Attachment, frame []byte) error {
	var control protocol.Control
	if err := protocol.Decode(frame, &control); err != nil {
		return protocol.Errorf(protocol.CodeValidation, "a text frame must be a control message, and input goes in binary frames: %v", err)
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

// keepAlive keeps proxies from closing a quiet socket, and returns when it is
// broken. A late answer is no fault: it may wait behind input that the process has not read.
func keepAlive(ctx context.Context, conn *websocket.Conn, patience time.Duration) error {
	for ticks := time.Tick(patience / 2); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		err := conn.Ping(waiting)
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/agent-spaces/spaces/protocol"
)

// An Attachment is a connection to the streams of a process. Its methods may
// run at once. Whatever the server refuses ends Follow with that error, and a
// context that ends during a call closes the connection.
type Attachment struct{ conn *websocket.Conn }

// Attach connects to a process, with its output from an offset on. Call Follow, and Close.
func (c *Client) Attach(ctx context.Context, spaceID, id string, from int64) (*Attachment, error) {
	return c.attach(ctx, processPath(spaceID, id)+"/attach?"+fromOffset(from).Encode())
}

// AttachRun connects to the input of a run's shell operation with OpenStdin, once that starts. If the run ends
// or stops for approval first, it fails with protocol.CodeConflict. Call Write, then CloseInput, and Close once
// the run has ended: a Close before CloseInput kills the command. The output is in the run's stream.
func (c *Client) AttachRun(ctx context.Context, spaceID, runID string) (*Attachment, error) {
	return c.attach(ctx, runsPath(spaceID)+segment(runID)+"/attach")
}

func (c *Client) attach(ctx context.Context, path string) (*Attachment, error) {
	address := c.baseURL + "/v1" + path
	return withRetries(ctx, c, request{method: http.MethodGet}, func(request) (*Attachment, error) {
		conn, response, err := websocket.Dial(ctx, address, &websocket.DialOptions{
			HTTPClient: c.http, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.apiKey}},
		})
		if err == nil {
			conn.SetReadLimit(protocol.MaxMessageBytes)
			return &Attachment{conn}, nil
		}
		if response == nil || response.Body == nil {
			return nil, err
		}
		return nil, statusError(response, c.responseError(response))
	})
}

// Follow hands receive the output as it comes, each piece with the number of
// bytes missed before it, and returns the exit code. It may be called once.
func (a *Attachment) Follow(ctx context.Context, receive func(data []byte, dropped int64) error) (int, error) {
	for dropped := int64(0); ; {
		kind, data, err := a.conn.Read(ctx)
		var control protocol.Control
		if err == nil && kind == websocket.MessageText {
			err = json.Unmarshal(data, &control)
		}
		switch {
		case err != nil:
			return 0, fmt.Errorf("the connection to the process broke: %w", err)
		case kind == websocket.MessageBinary:
			if err := receive(data, dropped); err != nil {
				return 0, err
			}
			dropped = 0
		case control.Error != nil:
			return 0, control.Error
		case control.ExitCode != nil:
			return *control.ExitCode, nil
		default:
			dropped += control.Dropped
		}
	}
}

// Write sends input.
func (a *Attachment) Write(ctx context.Context, data []byte) error {
	for piece := range slices.Chunk(data, protocol.MaxInputBytes) {
		if err := a.conn.Write(ctx, websocket.MessageBinary, piece); err != nil {
			return err
		}
	}
	return nil
}

// CloseInput ends the process's input. On a terminal it types Ctrl-D.
func (a *Attachment) CloseInput(ctx context.Context) error {
	return wsjson.Write(ctx, a.conn, protocol.Control{Type: protocol.ControlEOF})
}

// Resize changes the size of the process's terminal.
func (a *Attachment) Resize(ctx context.Context, size protocol.TerminalSize) error {
	return wsjson.Write(ctx, a.conn, protocol.Control{Type: protocol.ControlResize, TerminalSize: size})
}

// Close closes the connection. A process that Attach found keeps running.
func (a *Attachment) Close() error { return a.conn.CloseNow() }

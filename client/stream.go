package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

// An Observer follows a run as it happens. Its functions are optional, and are
// called one at a time. An error from one ends the stream, but not the run.
type Observer struct {
	// Started gets the run's id, for CancelRun and GetRun, before all else.
	Started func(runID string) error
	// Output gets each piece that a command prints.
	Output func(protocol.Output) error
	// Event gets the outcome of each operation.
	Event func(protocol.Event) error
}

// StreamRun is Run with progress. If the stream breaks, the run goes on, and
// the Run returned with the error has the ids by which to find it.
func (c *Client) StreamRun(
	ctx context.Context, spaceID string, message protocol.Message, observer Observer,
) (protocol.Run, error) {
	return c.stream(ctx, spaceID, request{method: http.MethodPost, path: runsPath(spaceID), payload: message}, observer)
}

// StreamResumeRun is ResumeRun with progress, as StreamRun gives it.
func (c *Client) StreamResumeRun(
	ctx context.Context, spaceID, runID string, answer protocol.Approval, observer Observer,
) (protocol.Run, error) {
	return c.stream(ctx, spaceID, resumption(spaceID, runID, answer), observer)
}

func (c *Client) stream(ctx context.Context, spaceID string, start request, observer Observer) (protocol.Run, error) {
	start.accept = "text/event-stream"
	response, err := c.open(ctx, start)
	if err != nil {
		return protocol.Run{}, err
	}
	defer response.Body.Close()
	run := protocol.Run{ID: response.Header.Get("X-Run-Id"), SpaceID: spaceID, Status: protocol.RunRunning}
	if observer.Started != nil {
		err = observer.Started(run.ID)
	}
	if err == nil {
		err = readStream(response.Body, "run "+run.ID, "run", &run, func(name string, data []byte) error {
			switch name {
			case "output":
				return deliver(data, observer.Output)
			case "event":
				return deliver(data, observer.Event)
			}
			return nil
		})
	}
	return run, err
}

// readStream hands messages to receive, until an error or the one named last, which fills result.
func readStream(body io.Reader, subject, last string, result any, receive func(name string, data []byte) error) error {
	for stream := bufio.NewReader(body); ; {
		name, data, err := nextServerEvent(stream)
		switch {
		case err != nil:
			return fmt.Errorf("follow %s: %w", subject, err)
		case name == "error":
			return deliver(data, func(failure protocol.Error) error { return &failure })
		case name == last:
			_, _ = stream.Peek(1) // reaching the end lets the connection be used again
			return json.Unmarshal(data, result)
		}
		if err := receive(name, data); err != nil {
			return err
		}
	}
}

func deliver[T any](data []byte, receive func(T) error) error {
	if receive == nil {
		return nil
	}
	var item T
	if err := json.Unmarshal(data, &item); err != nil {
		return fmt.Errorf("read the server's stream: %w", err)
	}
	return receive(item)
}

// nextServerEvent reads one server-sent event, of any length.
func nextServerEvent(stream *bufio.Reader) (name string, data []byte, err error) {
	for {
		line, err := stream.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return "", nil, err
		}
		line = bytes.TrimRight(line, "\r\n")
		if len(line) == 0 {
			return name, data, nil
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch string(field) {
		case "event":
			name = string(bytes.TrimSpace(value))
		case "data":
			data = append(append(data, value...), '\n')
		}
	}
}

package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/agent-spaces/spaces/protocol"
)

func processesPath(spaceID string) string   { return spacePath(spaceID) + "/processes" }
func processPath(spaceID, id string) string { return processesPath(spaceID) + segment(id) }
func fromOffset(from int64) url.Values      { return url.Values{"from": {strconv.FormatInt(from, 10)}} }

// StartProcess starts a command that runs on its own, with no timeout.
func (c *Client) StartProcess(
	ctx context.Context, spaceID string, options protocol.ProcessOptions,
) (protocol.Process, error) {
	return call[protocol.Process](ctx, c, request{
		method: http.MethodPost, path: processesPath(spaceID), payload: options,
	})
}

// ListProcesses yields a space's processes, newest first. An error ends the sequence.
func (c *Client) ListProcesses(ctx context.Context, spaceID string) iter.Seq2[protocol.Process, error] {
	return list(ctx, c, processesPath(spaceID), nil, func(process protocol.Process) string { return process.ID })
}

// GetProcess returns a process as it is now.
func (c *Client) GetProcess(ctx context.Context, spaceID, id string) (protocol.Process, error) {
	return call[protocol.Process](ctx, c, request{method: http.MethodGet, path: processPath(spaceID, id)})
}

// DeleteProcess kills a process with all that it started, forgets it, and returns how it ended.
func (c *Client) DeleteProcess(ctx context.Context, spaceID, id string) (protocol.Process, error) {
	return call[protocol.Process](ctx, c, request{method: http.MethodDelete, path: processPath(spaceID, id)})
}

// SignalProcess sends a signal, such as "SIGTERM", to a process's group.
func (c *Client) SignalProcess(ctx context.Context, spaceID, id, signal string) (protocol.Process, error) {
	return call[protocol.Process](ctx, c, request{
		method: http.MethodPost, path: processPath(spaceID, id) + "/signal",
		payload: protocol.ProcessSignal{Signal: signal},
	})
}

// WriteProcess writes to a process's input. If the process does not take it all
// soon, the error is protocol.CodeConflict, with bytesWritten in its details.
func (c *Client) WriteProcess(ctx context.Context, spaceID, id string, input protocol.ProcessInput) error {
	_, err := call[struct{}](ctx, c, request{
		method: http.MethodPost, path: processPath(spaceID, id) + "/input", payload: input,
	})
	return err
}

func outputRequest(spaceID, id string, from int64) request {
	return request{method: http.MethodGet, path: processPath(spaceID, id) + "/output", query: fromOffset(from)}
}

func stderrRequest(spaceID, id string, from int64) request {
	read := outputRequest(spaceID, id, from)
	read.query.Set("stream", "stderr")
	return read
}

// ReadProcess returns a process's output from an offset on, without waiting for more.
func (c *Client) ReadProcess(ctx context.Context, spaceID, id string, from int64) (protocol.ProcessOutput, error) {
	return call[protocol.ProcessOutput](ctx, c, outputRequest(spaceID, id, from))
}

// ReadProcessStderr is ReadProcess for the stderr of a process with SeparateStderr.
func (c *Client) ReadProcessStderr(
	ctx context.Context, spaceID, id string, from int64,
) (protocol.ProcessOutput, error) {
	return call[protocol.ProcessOutput](ctx, c, stderrRequest(spaceID, id, from))
}

// FollowProcess hands receive a process's output from an offset on, and returns
// the process as it ended. After an error, follow again from the last piece's Next.
func (c *Client) FollowProcess(
	ctx context.Context, spaceID, id string, from int64, receive func(protocol.ProcessOutput) error,
) (ended protocol.Process, err error) {
	return c.followProcess(ctx, id, outputRequest(spaceID, id, from), receive)
}

// FollowProcessStderr is FollowProcess for the stderr of a process with SeparateStderr.
func (c *Client) FollowProcessStderr(
	ctx context.Context, spaceID, id string, from int64, receive func(protocol.ProcessOutput) error,
) (ended protocol.Process, err error) {
	return c.followProcess(ctx, id, stderrRequest(spaceID, id, from), receive)
}

// WaitProcess returns a process once it has exited. If ctx's deadline
// comes first, the error is context.DeadlineExceeded, and the process goes on.
func (c *Client) WaitProcess(ctx context.Context, spaceID, id string) (protocol.Process, error) {
	process, err := c.GetProcess(ctx, spaceID, id)
	if err != nil || process.Status == protocol.ProcessExited {
		return process, err
	}
	return c.FollowProcess(ctx, spaceID, id, process.OutputBytes, nil)
}

func (c *Client) followProcess(
	ctx context.Context, id string, start request, receive func(protocol.ProcessOutput) error,
) (ended protocol.Process, err error) {
	start.accept = "text/event-stream"
	response, err := c.open(ctx, start)
	if err != nil {
		return ended, err
	}
	defer response.Body.Close()
	err = readStream(response.Body, "process "+id, "exit", &ended, func(name string, data []byte) error {
		if name != "output" {
			return nil
		}
		return deliver(data, receive)
	})
	return ended, err
}

package rest

import (
	"math"
	"net/http"
	"net/url"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type writtenInput struct {
	BytesWritten int `json:"bytesWritten"`
}

func (s *server) processRoutes() []route {
	const all, one = "/v1/spaces/{id}/processes", "/v1/spaces/{id}/processes/{process}"
	process := []any{protocol.Process{}}
	from := []parameter{
		{
			name: "from", kind: integer, maximum: min(1<<53, math.MaxInt),
			description: "The offset in the output, in bytes; 0 by default.",
		},
		{
			name: "stream", kind: choice, choices: []string{"stdout", "stderr"},
			description: "stderr, for a process with separateStderr. The default has all the rest of its output.",
		},
	}
	return []route{{
		method: http.MethodPost, pattern: all, handle: inSpaceWith(s, startProcess),
		name: "startProcess", summary: "Start a process",
		description: "It has no timeout. A command that needs approval is denied.",
		requestType: protocol.ProcessOptions{}, responseTypes: process,
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodGet, pattern: all, handle: s.inSpace(listProcesses),
		name: "listProcesses", summary: "List a space's processes, newest first",
		query:         listParameters(protocol.ProcessRunning, protocol.ProcessExited),
		responseTypes: []any{[]protocol.Process{}},
	}, {
		method: http.MethodGet, pattern: one, handle: s.inSpace(getProcess),
		name: "getProcess", summary: "Get a process", responseTypes: process,
	}, {
		method: http.MethodDelete, pattern: one, handle: s.inSpace(deleteProcess), urgent: always,
		name: "deleteProcess", summary: "Kill a process with all that it started, and forget it",
		responseTypes: process,
	}, {
		method: http.MethodGet, pattern: one + "/output", handle: s.inSpace(readProcess),
		name: "readProcess", summary: "Read a process's output",
		description: "With `Accept: text/event-stream` it follows: " +
			"`output` messages, then `exit` with the process, or `error` in its place.",
		query: from, responseTypes: []any{protocol.ProcessOutput{}}, produces: []string{mediaEvents},
		eventTypes: []any{protocol.ProcessOutput{}, protocol.Process{}, protocol.Error{}},
	}, {
		method: http.MethodPost, pattern: one + "/input", handle: inSpaceWith(s, writeProcess),
		name: "writeProcess", summary: "Write to a process's input, or close it",
		description: "If the process does not take it all soon, the answer is CONFLICT with `details.bytesWritten`.",
		requestType: protocol.ProcessInput{}, responseTypes: []any{writtenInput{}},
		errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodPost, pattern: one + "/signal", handle: inSpaceWith(s, signalProcess), urgent: always,
		name: "signalProcess", summary: "Signal a process's group",
		requestType: protocol.ProcessSignal{}, responseTypes: process,
	}, {
		method: http.MethodGet, pattern: one + "/attach", handle: s.inSpace(s.attachProcess),
		name: "attachProcess", summary: "Attach to a process over WebSocket",
		description: "Binary frames carry input and output. Text frames are JSON with a `type`: " +
			"`resize` (`cols`, `rows`) and `eof` from the client; " +
			"`dropped`, and a last `exit` (`exitCode`) or `error`, from the server.",
		query: from, status: http.StatusSwitchingProtocols, errorStatuses: []int{http.StatusForbidden},
	}}
}

func (c *call) processID() string { return c.request.PathValue("process") }
func (c *call) from() int64       { return int64(c.query.integer("from")) }

// processStream returns the processes that read the stream which the query names.
func (c *call) processStream(sp space.Space) space.Processes {
	if url.Values(c.query).Get("stream") == "stderr" {
		return sp.Processes().Stderr()
	}
	return sp.Processes()
}

func startProcess(c *call, sp space.Space, options protocol.ProcessOptions) (any, error) {
	return sp.Processes().Start(c.ctx, options, nil)
}

func listProcesses(c *call, sp space.Space) (any, error) {
	page, hasMore, err := sp.Processes().List(c.ctx, c.page())
	c.hasMore = &hasMore
	return page, err
}

func getProcess(c *call, sp space.Space) (any, error) {
	return sp.Processes().Get(c.ctx, c.processID())
}

func deleteProcess(c *call, sp space.Space) (any, error) {
	return sp.Processes().Delete(c.ctx, c.processID())
}

func readProcess(c *call, sp space.Space) (any, error) {
	if c.accepted() != mediaEvents || c.request.Method == http.MethodHead {
		return c.processStream(sp).Read(c.ctx, c.processID(), c.from())
	}
	return c.processStream(sp).Follow(c.ctx, c.processID(), c.from(), space.Follower{
		Started: c.beginStream,
		Output: func(piece protocol.ProcessOutput) error {
			c.stream.send("output", piece)
			return c.ctx.Err() // a failed write cancels c.ctx
		},
	})
}

func writeProcess(c *call, sp space.Space, input protocol.ProcessInput) (any, error) {
	written, err := sp.Processes().Write(c.ctx, c.processID(), input)
	return writtenInput{written}, err
}

func signalProcess(c *call, sp space.Space, request protocol.ProcessSignal) (any, error) {
	return sp.Processes().Signal(c.ctx, c.processID(), request.Signal)
}

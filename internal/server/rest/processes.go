package rest

import (
	"math"
	"net/http"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type writtenInput struct {
	BytesWritten int `json:"bytesWritten"`
}

func (s *server) processRoutes() []route {
	const all, one = "/v1/spaces/{id}/processes", "/v1/spaces/{id}/processes/{process}"
	process := []any{protocol.Process{}}
	from := []parameter{{name: "from", kind: integer, most: min(1<<53, math.MaxInt), description: "The offset in the output, in bytes; 0 by default."}}
	return []route{{
		method: http.MethodPost, pattern: all, handle: s.startProcess,
		name: "startProcess", summary: "Start a process", description: "It has no timeout. A command that needs approval is denied.",
		takes: protocol.ProcessOptions{}, gives: process, status: http.StatusCreated, failures: []int{http.StatusForbidden},
	}, {
		method: http.MethodGet, pattern: all, handle: s.listProcesses,
		name: "listProcesses", summary: "List a space's processes, newest first",
		query: listParameters(protocol.ProcessRunning, protocol.ProcessExited), gives: []any{[]protocol.Process{}},
	}, {
		method: http.MethodGet, pattern: one, handle: s.getProcess,
		name: "getProcess", summary: "Get a process", gives: process,
	}, {
		method: http.MethodDelete, pattern: one, handle: s.deleteProcess, urgent: always,
		name: "deleteProcess", summary: "Kill a process with all that it started, and forget it", gives: process,
	}, {
		method: http.MethodGet, pattern: one + "/output", handle: s.readProcess,
		name: "readProcess", summary: "Read a process's output",
		description: "With `Accept: text/event-stream` it follows: `output` messages, then `exit` with the process, or `error` in its place.",
		query:       from, gives: []any{protocol.ProcessOutput{}}, givesRaw: []string{mediaEvents},
		streams: []any{protocol.ProcessOutput{}, protocol.Process{}, protocol.Error{}},
	}, {
		method: http.MethodPost, pattern: one + "/input", handle: s.writeProcess,
		name: "writeProcess", summary: "Write to a process's input, or close it",
		description: "If the process does not take it all soon, the answer is CONFLICT with `details.bytesWritten`.",
		takes:       protocol.ProcessInput{}, gives: []any{writtenInput{}}, failures: []int{http.StatusForbidden},
	}, {
		method: http.MethodPost, pattern: one + "/signal", handle: s.signalProcess, urgent: always,
		name: "signalProcess", summary: "Signal a process's group", takes: protocol.ProcessSignal{}, gives: process,
	}, {
		method: http.MethodGet, pattern: one + "/attach", handle: s.attachProcess,
		name: "attachProcess", summary: "Attach to a process over WebSocket",
		description: "Binary frames carry input and output. Text frames are JSON with a `type`: `resize` (`cols`, `rows`) and `eof` from the client; " +
			"`dropped`, and a last `exit` (`exitCode`) or `error`, from the server.",
		query: from, status: http.StatusSwitchingProtocols, failures: []int{http.StatusForbidden},
	}}
}

func (c *call) processID() string { return c.request.PathValue("process") }
func (c *call) from() int64       { return int64(c.query.integer("from")) }

func (s *server) startProcess(c *call) (any, error) {
	var options protocol.ProcessOptions
	if err := c.decode(&options); err != nil {
		return nil, err
	}
	return s.Service.StartProcess(c.ctx, c.caller, c.spaceID(), options, nil)
}

func (s *server) listProcesses(c *call) (any, error) {
	page, hasMore, err := s.Service.ListProcesses(c.ctx, c.caller, c.spaceID(), c.page())
	c.hasMore = &hasMore
	return page, err
}

func (s *server) getProcess(c *call) (any, error) {
	return s.Service.GetProcess(c.ctx, c.caller, c.spaceID(), c.processID())
}

func (s *server) deleteProcess(c *call) (any, error) {
	return s.Service.DeleteProcess(c.ctx, c.caller, c.spaceID(), c.processID())
}

func (s *server) readProcess(c *call) (any, error) {
	if c.accepted() != mediaEvents || c.request.Method == http.MethodHead {
		return s.Service.ReadProcess(c.ctx, c.caller, c.spaceID(), c.processID(), c.from())
	}
	return s.Service.FollowProcess(c.ctx, c.caller, c.spaceID(), c.processID(), c.from(), space.Follower{
		Started: c.beginStream,
		Output: func(piece protocol.ProcessOutput) error {
			c.stream.send("output", piece)
			return c.ctx.Err() // which a failed write ends
		},
	})
}

func (s *server) writeProcess(c *call) (any, error) {
	var input protocol.ProcessInput
	if err := c.decode(&input); err != nil {
		return nil, err
	}
	written, err := s.Service.WriteProcess(c.ctx, c.caller, c.spaceID(), c.processID(), input)
	return writtenInput{written}, err
}

func (s *server) signalProcess(c *call) (any, error) {
	var request protocol.ProcessSignal
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.Service.SignalProcess(c.ctx, c.caller, c.spaceID(), c.processID(), request.Signal)
}

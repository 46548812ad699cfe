package rest

import (
	"math"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) taskRoutes() []route {
	task := []any{protocol.Task{}}
	return []route{{
		method: http.MethodPost, pattern: "/v1/tasks", handle: s.createTask,
		name: "createTask", summary: "Have the server's model write a program that works",
		description: "Answers at once, and the task goes on in the background. " +
			"A server with no model provider answers 503.",
		requestType: protocol.TaskOptions{}, responseTypes: task, status: http.StatusCreated,
	}, {
		method: http.MethodGet, pattern: "/v1/tasks", handle: s.listTasks,
		name: "listTasks", summary: "List tasks, newest first",
		query: listParameters(protocol.TaskRunning, protocol.TaskVerified,
			protocol.TaskRan, protocol.TaskFailed, protocol.TaskInterrupted, protocol.TaskCancelled),
		responseTypes: []any{[]protocol.Task{}},
	}, {
		method: http.MethodGet, pattern: "/v1/tasks/{id}", handle: s.getTask,
		name: "getTask", summary: "Get a task", responseTypes: task,
	}, {
		method: http.MethodGet, pattern: "/v1/tasks/{id}/events", handle: s.followTask,
		name: "followTask", summary: "Stream a task's events",
		description: "Each step, past or to come, is an `event` message. " +
			"The last message is `task`, or `error` in its place.",
		query: []parameter{
			{name: "from", kind: integer, maximum: math.MaxInt32, description: "How many events to skip."},
		},
		produces: []string{mediaEvents}, eventTypes: []any{protocol.TaskEvent{}, protocol.Task{}, protocol.Error{}},
	}, {
		method: http.MethodPost, pattern: "/v1/tasks/{id}/resume", handle: s.resumeTask,
		name: "resumeTask", summary: "Continue a failed or interrupted task",
		description: "No finished call of a model is repeated.",
		requestType: protocol.TaskResumption{}, bodyOptional: true, responseTypes: task,
	}, {
		method: http.MethodPost, pattern: "/v1/tasks/{id}/cancel", handle: s.cancelTask, urgent: always,
		name: "cancelTask", summary: "Cancel a task for good",
		description: "A task that has ended is returned as it is.", responseTypes: task,
	}}
}

func (c *call) taskID() string { return c.request.PathValue("id") }

func (s *server) createTask(c *call) (any, error) {
	var options protocol.TaskOptions
	if err := c.decode(&options); err != nil {
		return nil, err
	}
	return s.Tasks.Create(c.ctx, c.caller, options)
}

func (s *server) listTasks(c *call) (any, error) {
	page, hasMore, err := s.Tasks.List(c.ctx, c.caller, c.page())
	c.hasMore = &hasMore
	return page, err
}

func (s *server) getTask(c *call) (any, error) { return s.Tasks.Get(c.ctx, c.caller, c.taskID()) }

func (s *server) followTask(c *call) (any, error) {
	return s.Tasks.Follow(c.ctx, c.caller, c.taskID(), c.query.integer("from"),
		c.beginStream, func(event protocol.TaskEvent) { c.stream.send("event", event) })
}

func (s *server) resumeTask(c *call) (any, error) {
	var how protocol.TaskResumption
	if err := c.decode(&how); err != nil {
		return nil, err
	}
	return s.Tasks.Resume(c.ctx, c.caller, c.taskID(), how)
}

func (s *server) cancelTask(c *call) (any, error) { return s.Tasks.Cancel(c.ctx, c.caller, c.taskID()) }

package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/agent-spaces/spaces/protocol"
)

func taskPath(id string) string { return "/tasks" + segment(id) }

// CreateTask has the server's model write a program, and returns at once. FollowTask waits for the end.
func (c *Client) CreateTask(ctx context.Context, options protocol.TaskOptions) (protocol.Task, error) {
	return call[protocol.Task](ctx, c, request{method: http.MethodPost, path: "/tasks", payload: options})
}

// GetTask returns a task as far as it has come.
func (c *Client) GetTask(ctx context.Context, id string) (protocol.Task, error) {
	return call[protocol.Task](ctx, c, request{method: http.MethodGet, path: taskPath(id)})
}

// ListTasks yields the key's tasks, newest first. An empty status selects all. An error ends the sequence.
func (c *Client) ListTasks(ctx context.Context, status protocol.TaskStatus) iter.Seq2[protocol.Task, error] {
	filter := url.Values{}
	if status != "" {
		filter.Set("status", string(status))
	}
	return list(ctx, c, "/tasks", filter, func(task protocol.Task) string { return task.ID })
}

// ResumeTask continues a failed or interrupted task, and returns at once.
func (c *Client) ResumeTask(ctx context.Context, id string, how protocol.TaskResumption) (protocol.Task, error) {
	return call[protocol.Task](ctx, c, request{method: http.MethodPost, path: taskPath(id) + "/resume", payload: how})
}

// CancelTask ends a task for good. One that has ended is returned as it is.
func (c *Client) CancelTask(ctx context.Context, id string) (protocol.Task, error) {
	return call[protocol.Task](ctx, c, request{method: http.MethodPost, path: taskPath(id) + "/cancel"})
}

// FollowTask returns a task once it is no longer running. receive, unless nil,
// gets its events from the first. An error from it ends the stream, but not the task.
func (c *Client) FollowTask(
	ctx context.Context, id string, receive func(protocol.TaskEvent) error,
) (task protocol.Task, err error) {
	response, err := c.open(ctx, request{
		method: http.MethodGet, path: taskPath(id) + "/events", accept: "text/event-stream",
	})
	if err != nil {
		return task, err
	}
	defer response.Body.Close()
	err = readStream(response.Body, "task "+id, "task", &task, func(name string, data []byte) error {
		if name != "event" {
			return nil
		}
		return deliver(data, receive)
	})
	return task, err
}

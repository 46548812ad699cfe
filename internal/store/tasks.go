package store

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// A Task is what is recorded of an agent's task.
type Task struct {
	ID, KeyID string
	// OwnerID names the process that works on it, or last did.
	OwnerID string
	Status  protocol.TaskStatus
	// Checkpoint is the agent's state, in a form of its own.
	Checkpoint string
	// Command is empty for a server's task. Otherwise it is what the command line remembers.
	Command   string
	CreatedAt time.Time
}

// CreateTask records a task.
func (s *Store) CreateTask(ctx context.Context, task Task) error {
	return s.exec(ctx, "CreateTask", task.ID, task.KeyID, task.OwnerID,
		string(task.Status), task.Checkpoint, task.Command, task.CreatedAt.UnixMicro())
}

// SaveTask records a task's status and checkpoint together with new events. It
// returns ErrNotFound unless the task is running under task.OwnerID.
func (s *Store) SaveTask(ctx context.Context, task Task, events []protocol.TaskEvent) error {
	return s.transact(ctx, func(exec executor) error {
		err := exec("SaveTask", task.ID, task.OwnerID, string(task.Status), task.Checkpoint, Now().UnixMicro())
		for i := 0; err == nil && i < len(events); i++ {
			err = exec("AddTaskEvent", task.ID, jsonText{events[i]})
		}
		return err
	})
}

// ClaimTask sets a failed or interrupted task running under an owner. For any
// other it returns ErrNotFound, so only one of several claims succeeds.
func (s *Store) ClaimTask(ctx context.Context, id, ownerID, command string) error {
	return s.exec(ctx, "ClaimTask", id, ownerID, command)
}

// CancelTask marks a running or interrupted task cancelled, and leaves any other as it is.
func (s *Store) CancelTask(ctx context.Context, id string) error {
	return ignoreNotFound(s.exec(ctx, "CancelTask", id, Now().UnixMicro()))
}

// InterruptTask marks a task interrupted if it is running under an owner.
func (s *Store) InterruptTask(ctx context.Context, id, ownerID string) error {
	return ignoreNotFound(s.exec(ctx, "InterruptTask", id, ownerID))
}

// InterruptOrphanedTasks marks interrupted the running tasks whose owners are not alive.
func (s *Store) InterruptOrphanedTasks(ctx context.Context, alive func(ownerID string) bool) error {
	owners, err := queryAll(ctx, s, scanText, "OwnersOfRunningTasks")
	for _, owner := range owners {
		if err == nil && !alive(owner) {
			err = ignoreNotFound(s.exec(ctx, "InterruptTasks", owner))
		}
	}
	return err
}

// GetTask returns a task, or ErrNotFound.
func (s *Store) GetTask(ctx context.Context, id string) (Task, error) {
	return queryOne(ctx, s, scanTask, "GetTask", id)
}

// TaskStatus is GetTask for the status alone.
func (s *Store) TaskStatus(ctx context.Context, id string) (protocol.TaskStatus, error) {
	status, err := queryOne(ctx, s, scanText, "TaskStatus", id)
	return protocol.TaskStatus(status), err
}

// ListTasks returns a page of tasks, newest first. An empty key or status
// selects all. A page of very large tasks may hold fewer than limit.
func (s *Store) ListTasks(
	ctx context.Context, keyID string, status protocol.TaskStatus, limit, offset int,
) (page []Task, hasMore bool, err error) {
	name, args := "ListTasks", []any{string(status), limit + 1, offset}
	if keyID != "" {
		name, args = "ListTasksOfKey", append(args, keyID)
	}
	room := protocol.MaxMessageBytes
	err = queryEach(ctx, s, scanTask, func(task Task) bool {
		hasMore = len(page) == limit || room < 0
		if !hasMore {
			page, room = append(page, task), room-len(task.Checkpoint)
		}
		return !hasMore
	}, name, args...)
	return page, hasMore, err
}

// TaskEvents returns a task's events in order, less the first skip.
func (s *Store) TaskEvents(ctx context.Context, id string, skip int) ([]protocol.TaskEvent, error) {
	return queryAll(ctx, s, scanJSON[protocol.TaskEvent], "TaskEvents", id, skip)
}

func scanTask(r row) (task Task, err error) {
	var created int64
	err = r.Scan(&task.ID, &task.KeyID, &task.OwnerID, &task.Status, &task.Checkpoint, &task.Command, &created)
	task.CreatedAt = timeOf(created)
	return task, err
}

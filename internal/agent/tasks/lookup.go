package tasks

import (
	"cmp"
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	defaultPageSize = 20
	// pollInterval is how often a follower looks for the work of other processes.
	pollInterval = 250 * time.Millisecond
)

// Get returns a task as far as it has come.
func (s *Service) Get(ctx context.Context, caller space.Caller, id string) (protocol.Task, error) {
	state, _, err := s.options.Find(ctx, caller, id)
	if err != nil {
		return protocol.Task{}, err
	}
	return state.Task(), nil
}

// List returns a page of the tasks that the caller sees, newest first.
func (s *Service) List(
	ctx context.Context, caller space.Caller, query space.Query,
) (page []protocol.Task, hasMore bool, err error) {
	if err := s.options.interruptOrphans(ctx); err != nil {
		return nil, false, err
	}
	if caller.Admin {
		caller.KeyID = ""
	}
	records, hasMore, err := s.options.Store.ListTasks(ctx, caller.KeyID,
		protocol.TaskStatus(query.Status), cmp.Or(query.Limit, defaultPageSize), query.Offset)
	page = make([]protocol.Task, len(records))
	for i, record := range records {
		state, err := stateOf(record)
		if err != nil {
			return nil, false, err
		}
		page[i] = state.Task()
	}
	return page, hasMore, err
}

// Follow calls started, hands receive a task's events less the first skip, and
// returns the task once it is no longer running.
func (s *Service) Follow(
	ctx context.Context, caller space.Caller, id string, skip int, started func(), receive func(protocol.TaskEvent),
) (protocol.Task, error) {
	if _, err := s.Get(ctx, caller, id); err != nil {
		return protocol.Task{}, err
	}
	started()
	for closed := false; ; {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		// The status is read first, so that no event before the end is missed.
		status, err := s.options.Store.TaskStatus(ctx, id)
		events, eventsErr := s.options.Store.TaskEvents(ctx, id, skip)
		if err = cmp.Or(err, eventsErr); err != nil {
			return protocol.Task{}, err
		}
		for _, event := range events {
			receive(event)
		}
		skip += len(events)
		if status != protocol.TaskRunning {
			return s.Get(ctx, caller, id)
		}
		if closed {
			return protocol.Task{}, errClosing
		}
		select {
		case <-changed:
		case <-time.After(pollInterval):
			if err := s.options.interruptOrphans(ctx); err != nil {
				return protocol.Task{}, err
			}
		case <-s.ctx.Done():
			s.work.Wait()
			closed = true
		case <-ctx.Done():
			return protocol.Task{}, ctx.Err()
		}
	}
}

// Package tasks keeps the solver's tasks in the store, so that they outlive
// their process, and runs them for a server.
package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// A Ledger is one process's access to the stored tasks. Its methods may run at once.
type Ledger struct {
	Store *store.Store
	// OwnerID is this process's claim in Dir. Only Create, Claim and Work need one.
	Dir     datadir.Dir
	OwnerID string
	// Member takes Dir's place where the Store is shared.
	Member *replica.Member
}

// Find returns a task that the caller may see, with the command that Create
// was given. One whose owner has died is interrupted.
func (l Ledger) Find(ctx context.Context, caller space.Caller, id string) (_ *solve.State, command string, _ error) {
	if err := l.interruptOrphans(ctx); err != nil {
		return nil, "", err
	}
	record, err := l.Store.GetTask(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !caller.Admin && record.KeyID != caller.KeyID {
		return nil, "", protocol.Errorf(protocol.CodeTaskNotFound, "task %.60q not found", id)
	}
	if err != nil {
		return nil, "", err
	}
	state, err := stateOf(record)
	return state, record.Command, err
}

func (l Ledger) interruptOrphans(ctx context.Context) error {
	return l.Store.InterruptOrphanedTasks(ctx, func(owner string) bool {
		return replica.OwnerAlive(l.Member, l.Dir, owner)
	})
}

func stateOf(record store.Task) (*solve.State, error) {
	state, err := solve.LoadState([]byte(record.Checkpoint))
	if err == nil {
		state.Status = record.Status
	}
	return state, err
}

func (l Ledger) recordOf(state *solve.State) (store.Task, error) {
	checkpoint, err := json.Marshal(state)
	return store.Task{
		ID: state.ID, OwnerID: l.OwnerID, Status: state.Status,
		Checkpoint: string(checkpoint), CreatedAt: state.CreatedAt,
	}, err
}

// Create records a new task as this process's. Work must follow.
//
// command is empty on a server. Otherwise it holds the flags of `spaces solve`, and not the options made from
// them: flags are public, so they mean the same to every later release.
func (l Ledger) Create(
	ctx context.Context, caller space.Caller, options protocol.TaskOptions, command string,
) (*solve.State, error) {
	state, err := solve.NewState(options)
	if err != nil {
		return nil, err
	}
	record, err := l.recordOf(state)
	if err != nil {
		return nil, err
	}
	record.KeyID, record.Command = caller.KeyID, command
	return state, l.Store.CreateTask(ctx, record)
}

// CheckResumable says why a task cannot be claimed as it stands, if it cannot.
func CheckResumable(state *solve.State) error {
	if state.Status == protocol.TaskFailed || state.Status == protocol.TaskInterrupted {
		return nil
	}
	return protocol.Errorf(protocol.CodeConflict,
		"task %s has the status %q; only a failed or interrupted one can be resumed", state.ID, state.Status)
}

// Claim makes a task that Find returned this process's, with more attempts as
// solve.State.Resume takes them. Of several claims at once, one succeeds. Work must follow.
func (l Ledger) Claim(ctx context.Context, id string, more int, command string) (*solve.State, error) {
	err := l.Store.ClaimTask(ctx, id, l.OwnerID, command)
	if errors.Is(err, store.ErrNotFound) {
		return nil, protocol.Errorf(protocol.CodeConflict,
			"task %s has just been resumed or cancelled by someone else", id)
	}
	if err != nil {
		return nil, err
	}
	// Another process may have worked on it since it was found.
	state, _, err := l.Find(context.WithoutCancel(ctx), space.Caller{Admin: true}, id)
	if err != nil {
		return nil, err
	}
	state.Resume(more)
	return state, l.save(ctx, state, nil)
}

var errCancelled = errors.New("the task was cancelled")

// save writes a checkpoint, but only while the row is running under this owner. That gives each task one
// worker, and lets another process cancel it.
func (l Ledger) save(ctx context.Context, state *solve.State, events []protocol.TaskEvent) error {
	record, err := l.recordOf(state)
	if err == nil {
		err = l.Store.SaveTask(ctx, record, events)
	}
	if errors.Is(err, store.ErrNotFound) {
		return errCancelled
	}
	if err != nil {
		return fmt.Errorf("save task %s: %w", state.ID, err)
	}
	return nil
}

// Work carries a task to its end, and shows observe each event once it is
// saved. It returns what solve.Engine.Continue does, or a failure to save.
func (l Ledger) Work(
	ctx context.Context, engine solve.Engine, state *solve.State, observe func(protocol.TaskEvent),
) error {
	err := engine.Continue(ctx, state, func(events []protocol.TaskEvent) error {
		if err := l.save(ctx, state, events); err != nil {
			return err
		}
		for _, event := range events {
			observe(event)
		}
		return nil
	})
	if errors.Is(err, store.ErrUnavailable) {
		state.Status, state.Error = protocol.TaskInterrupted, ""
	}
	// Unless its end is saved, the task reads as running for as long as this process lives.
	saveErr := store.RetryWhileUnavailable(ctx, func() error { return l.save(ctx, state, nil) })
	switch {
	case errors.Is(saveErr, errCancelled):
		state.Status, state.Error = protocol.TaskCancelled, ""
		return nil
	case saveErr != nil:
		return saveErr
	}
	return err
}

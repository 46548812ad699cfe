package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"

	"github.com/agent-spaces/spaces/protocol"
)

func runsPath(spaceID string) string { return spacePath(spaceID) + "/runs" }

// Run executes a message in a space and waits until it ends or stops for
// approval. Cancelling ctx ends the wait but not the run; CancelRun does that.
func (c *Client) Run(ctx context.Context, spaceID string, message protocol.Message) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, request{method: http.MethodPost, path: runsPath(spaceID), payload: message})
}

// RunOnce executes a message in a new space, which is destroyed afterwards.
func (c *Client) RunOnce(ctx context.Context, message protocol.OneShot) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, request{method: http.MethodPost, path: "/runs", payload: message})
}

// ResumeRun answers a run's PendingApproval, and waits as Run does. Only the
// first answer counts; another fails with protocol.CodeConflict.
func (c *Client) ResumeRun(ctx context.Context, spaceID, runID string, answer protocol.Approval) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, resumption(spaceID, runID, answer))
}

// ApproveRun is ResumeRun with a yes to what run waits for.
func (c *Client) ApproveRun(ctx context.Context, run protocol.Run) (protocol.Run, error) {
	return c.decide(ctx, run, protocol.Approval{Decision: protocol.Approved})
}

// DenyRun is ResumeRun with a no, after which the run goes on with its next operation. reason may be empty.
func (c *Client) DenyRun(ctx context.Context, run protocol.Run, reason string) (protocol.Run, error) {
	return c.decide(ctx, run, protocol.Approval{Decision: protocol.Denied, Reason: reason})
}

func (c *Client) decide(ctx context.Context, run protocol.Run, answer protocol.Approval) (protocol.Run, error) {
	if run.PendingApproval == nil {
		return protocol.Run{}, protocol.Errorf(protocol.CodeConflict,
			"run %s is %s, and waits for no approval", run.ID, run.Status)
	}
	answer.OperationID = run.PendingApproval.OperationID
	return c.ResumeRun(ctx, run.SpaceID, run.ID, answer)
}

func resumption(spaceID, runID string, answer protocol.Approval) request {
	return request{
		method: http.MethodPost, path: runsPath(spaceID) + segment(runID) + "/resume",
		payload: protocol.Resumption{Approval: answer},
	}
}

// GetRun returns a run as it is now.
func (c *Client) GetRun(ctx context.Context, spaceID, runID string) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, request{method: http.MethodGet, path: runsPath(spaceID) + segment(runID)})
}

// A RunFilter selects the runs that match all the fields it gives.
type RunFilter struct {
	Status protocol.RunStatus
}

// ListRuns yields a space's runs, newest first, fetching pages as it goes. An
// error ends the sequence.
func (c *Client) ListRuns(ctx context.Context, spaceID string, filter RunFilter) iter.Seq2[protocol.Run, error] {
	query := url.Values{}
	if filter.Status != "" {
		query.Set("status", string(filter.Status))
	}
	return list(ctx, c, runsPath(spaceID), query, func(run protocol.Run) string { return run.ID })
}

// CancelRun kills a run's current command and skips its remaining operations.
func (c *Client) CancelRun(ctx context.Context, spaceID, runID string) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, request{
		method: http.MethodPost, path: runsPath(spaceID) + segment(runID) + "/cancel",
	})
}

// SignalRun sends a signal, such as "SIGINT", to the process group of a run's current or next shell operation.
func (c *Client) SignalRun(ctx context.Context, spaceID, runID, signal string) (protocol.Run, error) {
	return call[protocol.Run](ctx, c, request{
		method: http.MethodPost, path: runsPath(spaceID) + segment(runID) + "/signal",
		payload: protocol.ProcessSignal{Signal: signal},
	})
}

// Exec runs one shell command, and returns its event. A non-zero exit code is
// no error. A denial is, and so is a need for approval, which Run can wait for.
func (c *Client) Exec(ctx context.Context, spaceID, command string) (protocol.Event, error) {
	return c.runOne(ctx, spaceID, protocol.Operation{Type: protocol.OpShell, Command: command})
}

// RunCode is Exec for a cell of Python, in the space's default kernel. An exception is no error.
func (c *Client) RunCode(ctx context.Context, spaceID, code string) (protocol.Event, error) {
	return c.runOne(ctx, spaceID, protocol.Operation{Type: protocol.OpCode, Code: code})
}

func (c *Client) runOne(ctx context.Context, spaceID string, operation protocol.Operation) (protocol.Event, error) {
	run, err := c.Run(ctx, spaceID, protocol.Message{Operations: []protocol.Operation{operation}})
	if err != nil {
		return protocol.Event{}, err
	}
	if pending := run.PendingApproval; pending != nil { // the caller has no id by which to answer
		if _, err := c.CancelRun(ctx, spaceID, run.ID); err != nil {
			return protocol.Event{}, err
		}
		return protocol.Event{}, protocol.Errorf(protocol.CodePolicyDenied,
			"%s; use Run and ApproveRun", pending.Reason)
	}
	for _, event := range run.Events {
		switch event.Type {
		case protocol.EventPolicyDenied:
			return event, protocol.Errorf(protocol.CodePolicyDenied, "%s", event.Reason)
		case protocol.EventError:
			return event, errors.New(event.Message)
		case protocol.EventType(operation.Type):
			if event.Error != "" {
				err = errors.New(event.Error)
			}
			return event, err
		}
	}
	return protocol.Event{}, fmt.Errorf("run %s is %s", run.ID, run.Status)
}

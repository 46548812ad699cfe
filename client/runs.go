package client

import (
	"context"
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

func resumption(spaceID, runID string, answer protocol.Approval) request {
	return request{method: http.MethodPost, path: runsPath(spaceID) + segment(runID) + "/resume", payload: protocol.Resumption{Approval: answer}}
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
	return call[protocol.Run](ctx, c, request{method: http.MethodPost, path: runsPath(spaceID) + segment(runID) + "/cancel"})
}

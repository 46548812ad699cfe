package rest

import (
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) createRun(c *call, sp space.Space, message protocol.Message) (any, error) {
	return sp.Run(c.ctx, message, s.observer(c))
}

func (s *server) runOnce(c *call) (any, error) {
	var request protocol.OneShot
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.Service.RunOnce(c.ctx, c.caller, request, s.observer(c))
}

func (s *server) resumeRun(c *call) (any, error) {
	var request protocol.Resumption
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	return s.Service.Runs(c.caller).Resume(c.ctx, c.spaceID(), c.runID(), request.Approval, s.observer(c))
}

// observer follows a run for a call. A stream begins only once the run has
// started, so that a refusal keeps its status and its envelope.
func (s *server) observer(c *call) space.Observer {
	streamed := c.accepted() == mediaEvents
	observer := space.Observer{Started: func(run protocol.Run) {
		s.recordRunID(c, run)
		c.setRunHeaders(run.SpaceID, run.ID)
		if streamed {
			c.beginStream()
		}
	}}
	if streamed {
		observer.Output = func(output protocol.Output) { c.stream.send("output", output) }
		observer.Event = func(event protocol.Event) { c.stream.send("event", event) }
	}
	return observer
}

func (c *call) setRunHeaders(spaceID, runID string) {
	c.response.Header().Set(headerSpaceID, spaceID)
	c.response.Header().Set(headerRunID, runID)
}

func (s *server) listRuns(c *call) (any, error) {
	runs, hasMore, err := s.Service.Runs(c.caller).List(c.ctx, c.spaceID(), c.page())
	c.hasMore = &hasMore
	return runs, err
}

func (s *server) listAwaitingRuns(c *call) (any, error) {
	runs, hasMore, err := s.Service.Runs(c.caller).ListAwaiting(c.ctx, c.page())
	c.hasMore = &hasMore
	return runs, err
}

func (s *server) getRun(c *call) (any, error) {
	return s.Service.Runs(c.caller).Get(c.ctx, c.spaceID(), c.runID())
}

func (s *server) cancelRun(c *call) (any, error) {
	return s.Service.Runs(c.caller).Cancel(c.ctx, c.spaceID(), c.runID())
}

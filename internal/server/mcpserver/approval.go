package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// approvalTimeout is how long a question stays open.
	approvalTimeout = 10 * time.Minute
	inputName       = "approval"
	// approvalForm has a required field, since some hosts,
	// such as Codex, accept a form with none without asking anyone.
	approvalForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Approve","description":"Yes ` +
		`runs it. Any other answer denies it.","default":false}},"required":["approve"]}`
	// stateSeparator follows the session's handle in a request state.
	stateSeparator = "/"
)

// A question is an elicitation that asks the client's user for an approval.
type question struct {
	form *mcp.ElicitParams
	// open ends when an answer is no longer wanted.
	open context.Context
	// answer takes one value without waiting: nil to approve, or else the reason why not.
	answer chan error
}

// approve is the call's space.Approver. It hands the question to the request that is in await, and denies it at
// a timeout or when the server begins to shut down.
func (c *call) approve(
	ctx context.Context, pending protocol.PendingApproval, stopping <-chan struct{},
) protocol.Approval {
	ctx, cancel := context.WithTimeoutCause(ctx, approvalTimeout, errors.New("the user did not answer in time"))
	defer cancel()
	asked := question{open: ctx, answer: make(chan error, 1), form: &mcp.ElicitParams{
		Mode: "form", Message: "Allow this in the space?\n" + termtext.Details(pending.Reason, pending.Details),
		RequestedSchema: json.RawMessage(approvalForm),
	}}
	var denial error
	questions := c.questions
	for denial == nil {
		select {
		case questions <- asked:
			questions = nil
		case denial = <-asked.answer:
			if denial == nil {
				return protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Approved}
			}
		case <-ctx.Done():
			denial = context.Cause(ctx)
		case <-stopping:
			denial = errors.New("the server is shutting down")
		}
	}
	return protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Denied, Reason: denial.Error()}
}

// elicit asks a question as the request's protocol version requires. Since 2026-07-28 a server sends no
// requests, so there the question is returned as the tool's result, and the call is parked.
func (s *session) elicit(
	ctx context.Context, request *mcp.CallToolRequest, c *call, asked question,
) *mcp.CallToolResult {
	capabilities := request.ClientCapabilities()
	if capabilities == nil || capabilities.Elicitation == nil ||
		capabilities.Elicitation.Form == nil && capabilities.Elicitation.URL != nil {
		asked.answer <- errors.New("this MCP client cannot ask its user, since it does not support elicitation")
		return nil
	}
	if request.Params.Meta[mcp.MetaKeyProtocolVersion] != nil {
		c.asked = asked
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{inputName: asked.form}, RequestState: s.park(c)}
	}
	go func() { // so that await goes on sending progress
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(asked.open, cancel)()
		reply, err := request.Session.Elicit(ctx, asked.form)
		if err != nil {
			asked.answer <- errors.New("the MCP client could not ask its user: " + err.Error())
		} else {
			asked.answer <- denialOf(reply)
		}
	}()
	return nil
}

func denialOf(reply *mcp.ElicitResult) error {
	switch {
	case reply == nil:
		return errors.New("the MCP client sent no answer")
	case reply.Action == "accept" && reply.Content["approve"] == true:
		return nil
	case reply.Action == "accept":
		return errors.New(`the answer to the form's field "approve" was not yes`)
	case reply.Action == "decline":
		return errors.New("the user said no")
	}
	return errors.New("the user dismissed the question")
}

// park keeps a call until a later request brings the answer, and returns the request state by which that finds
// it, once. If none comes in time the call is cancelled.
func (s *session) park(c *call) string {
	state := s.handle + stateSeparator + rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parked[state] = c
	time.AfterFunc(approvalTimeout, func() {
		if abandoned := s.unpark(state); abandoned != nil {
			abandoned.cancel()
		}
	})
	return state
}

func (s *session) unpark(state string) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.parked, state)
	return s.parked[state]
}

// resume ignores the arguments that come again with an answer, so what runs is what the user saw.
func (s *session) resume(params *mcp.CallToolParamsRaw) (*call, error) {
	c := s.unpark(params.RequestState)
	if c == nil {
		return nil, errors.New(
			"that question has been answered already, or has lapsed; make the call again if it is still wanted")
	}
	reply, _ := params.InputResponses[inputName].(*mcp.ElicitResult)
	c.asked.answer <- denialOf(reply)
	return c, nil
}

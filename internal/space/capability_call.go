package space

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/auth"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A toolCall is the line that a program in a space sends.
type toolCall struct {
	Capability string          `json:"capability"`
	Tool       string          `json:"tool"`
	Arguments  json.RawMessage `json:"arguments"`
}

// handlers answer a guest's calls, and end them if the space's key is revoked.
// A space with no grant takes no call of a tool.
func (sp *space) handlers() guestclient.Handlers {
	handlers := sp.gate.Handlers()
	if len(sp.grants()) > 0 {
		handlers[wire.CallTools] = guestclient.ToolCalls(capability.MaxCallBytes, sp.answerToolCall)
	}
	for method, handle := range handlers {
		handlers[method] = func(ctx context.Context, request wire.Request, stream *wire.Stream) (any, error) {
			defer sp.markOutbound()()
			ctx, cancel := sp.service.keys.UntilRevoked(ctx, sp.keyID)
			defer cancel()
			return handle(ctx, request, stream)
		}
	}
	return handlers
}

func (sp *space) answerToolCall(ctx context.Context, socket string, line []byte) []byte {
	defer sp.markUsed()()
	by := sp.executions.at(socket)
	entry := protocol.AuditEntry{Action: "call"}
	if by != nil {
		entry.RunID, entry.OperationID = by.runID, by.operationID
	}
	result, err := sp.callTool(ctx, line, by, &entry)
	entry.Kind, entry.Outcome = protocol.AuditCapability, protocol.OutcomeAllowed
	if err == nil {
		sp.audit(entry)
		// Valid JSON holds a line break only as white space.
		return []byte(`{"result":` + strings.ReplaceAll(string(result), "\n", " ") + "}\n")
	}
	failure, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		failure = protocol.Errorf(protocol.CodeUnavailable, "the call was given up, and may have run: %v", err)
	}
	// Only the code, since a message may quote the arguments.
	entry.Outcome, entry.Reason = protocol.OutcomeFailed, string(failure.Code)
	if failure.Code == protocol.CodeForbidden || failure.Code == protocol.CodePolicyDenied {
		entry.Outcome = protocol.OutcomeDenied
	}
	sp.audit(entry)
	reply, _ := json.Marshal(map[string]any{"error": failure}) // it holds only text
	return append(reply, '\n')
}

// callTool takes a hostile line through each check, and names its target in entry.
func (sp *space) callTool(
	ctx context.Context, line []byte, by *execution, entry *protocol.AuditEntry,
) (json.RawMessage, error) {
	if len(line) > capability.MaxCallBytes {
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"the call is over the limit of %d MiB; send less at a time", capability.MaxCallBytes>>20)
	}
	var asked toolCall
	if err := json.Unmarshal(line, &asked); err != nil {
		return nil, protocol.Invalid("",
			"a call must be one line of JSON with capability, tool and arguments: %.200v", err)
	}
	entry.Target = fmt.Sprintf("%.80s.%.256s", asked.Capability, asked.Tool)
	if err := sp.checkKey(); err != nil {
		return nil, err
	}
	if !slices.Contains(sp.grants(), asked.Capability) {
		return nil, protocol.Errorf(protocol.CodeForbidden,
			"this space was not granted the capability %.80q; it has %s",
			asked.Capability, strings.Join(sp.grants(), ", "))
	}
	call, err := sp.service.capabilities.Prepare(ctx, sp.keyID, asked.Capability, asked.Tool, asked.Arguments)
	if err != nil {
		return nil, err
	}
	if call.Tool.RequireApproval {
		if err := by.approveCall(ctx, asked.Capability, call, *entry); err != nil {
			return nil, err
		}
	}
	return call.Invoke(ctx, capability.Caller{SpaceID: sp.id, Network: sp.gate.Transport(capability.MaxHTTPBody)})
}

// approveCall returns nil once someone has approved a call. The execution is nil for a call from the background.
func (e *execution) approveCall(
	ctx context.Context, name string, call *capability.Call, entry protocol.AuditEntry,
) error {
	reason := entry.Target + " needs approval"
	refusal := func(format string, args ...any) error {
		return protocol.Errorf(protocol.CodePolicyDenied, "%s, and %s", reason, fmt.Sprintf(format, args...))
	}
	if e == nil || e.approver == nil {
		return refusal("%v; call it from a run in a space that lasts, and not in the background", errNobody)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	e.asking.Lock()
	defer e.asking.Unlock()
	if e.ctx.Err() != nil || ctx.Err() != nil {
		return refusal("its operation ended before anyone was asked")
	}
	defer e.clock.stop()()
	// Each question has an id of its own, so that an answer sent twice cannot approve the next call.
	given, err := e.space.ask(ctx, e.approver, "requireApproval", protocol.PendingApproval{
		OperationID: store.NewID("call_"), OperationType: protocol.OpCapability, Reason: reason,
		Details: map[string]any{"capability": name, "tool": call.Tool.Name, "arguments": call.Arguments},
	}, entry)
	if errors.Is(context.Cause(ctx), auth.ErrRevoked) { // no request follows the run now, so nothing else would end it
		for _, r := range e.space.service.runs.withID(e.runID) {
			r.cancel(auth.ErrRevoked)
		}
	}
	switch {
	case err != nil:
		return refusal("got no answer: %v", err)
	case given.Decision != protocol.Approved:
		return refusal("was denied: %s", reasonOf(given.Approval))
	}
	return nil
}

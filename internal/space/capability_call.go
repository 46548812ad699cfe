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
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A toolCall is the line that a program in a space sends.
type toolCall struct {
	Capability string          `json:"capability"`
	Tool       string          `json:"tool"`
	Arguments  json.RawMessage `json:"arguments"`
}

// handlers answer a guest's calls, and end them if the space's key is revoked. A space with no grant takes no call of a tool.
func (sp *space) handlers() guestclient.Handlers {
	handlers := sp.gate.Handlers()
	if len(sp.grants()) > 0 {
		handlers[wire.CallTools] = guestclient.ToolCalls(capability.MaxCallBytes, sp.answerToolCall)
	}
	for method, handle := range handlers {
		handlers[method] = func(ctx context.Context, request wire.Request, stream *wire.Stream) (any, error) {
			ctx, cancel := sp.service.WithKey(ctx, sp.keyID)
			defer cancel()
			return handle(ctx, request, stream)
		}
	}
	return handlers
}

func (sp *space) answerToolCall(ctx context.Context, socket string, line []byte) []byte {
	defer sp.use()()
	by := sp.attendants.at(socket)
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
func (sp *space) callTool(ctx context.Context, line []byte, by *attendant, entry *protocol.AuditEntry) (json.RawMessage, error) {
	if len(line) > capability.MaxCallBytes {
		return nil, protocol.Errorf(protocol.CodeTooLarge, "the call is over the limit of %d MiB; send less at a time", capability.MaxCallBytes>>20)
	}
	var asked toolCall
	if err := json.Unmarshal(line, &asked); err != nil {
		return nil, protocol.Invalid("", "a call must be one line of JSON with capability, tool and arguments: %.200v", err)
	}
	entry.Target = fmt.Sprintf("%.80s.%.256s", asked.Capability, asked.Tool)
	if err := sp.checkKey(); err != nil {
		return nil, err
	}
	if !slices.Contains(sp.grants(), asked.Capability) {
		return nil, protocol.Errorf(protocol.CodeForbidden, "this space was not granted the capability %.80q; it has %s", asked.Capability, strings.Join(sp.grants(), ", "))
	}
	call, err := sp.service.capabilities.Prepare(ctx, sp.keyID, asked.Capability, asked.Tool, asked.Arguments)
	if err != nil {
		return nil, err
	}
	if call.Tool.RequireApproval {
		if err := by.approve(ctx, asked.Capability, call, *entry); err != nil {
			return nil, err
		}
	}
	return call.Invoke(ctx, capability.Caller{SpaceID: sp.id, Network: sp.gate.Transport(capability.MaxHTTPBody)})
}

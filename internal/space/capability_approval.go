package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The socket that a call comes by tells whose it is. A program can use
// another's, and gains only that the same key is asked in another run.
const (
	processSocket = wire.ModuleDir + "/process.sock"
	// socketsOfKind bounds those of commands, and those of kernels.
	socketsOfKind = 64
)

// An asker returns an answer and the key that gave it, or an error if there was none.
type asker func(context.Context, protocol.PendingApproval) (answer protocol.Approval, keyID string, err error)

// askerOf returns nil for no approver.
func (sp *space) askerOf(approve Approver) asker {
	if approve == nil {
		return nil
	}
	return func(ctx context.Context, pending protocol.PendingApproval) (protocol.Approval, string, error) {
		answer := approve(ctx, pending)
		return answer, sp.keyID, context.Cause(ctx) // an approver that was cut short has not denied
	}
}

// An attendant stands by an operation, to put its calls to whoever can approve them.
type attendant struct {
	space              *space
	socket             string
	runID, operationID string
	// ask is nil where nobody can be asked.
	ask   asker
	begun atomic.Bool
	clock *clock

	// life ends with the operation.
	life context.Context
	end  context.CancelFunc
	// asking is held while a question is open.
	asking sync.Mutex
}

// attendants are those of a space's operations in flight.
type attendants struct {
	mu       sync.Mutex
	present  []*attendant
	commands int
}

// attend returns an operation's attendant, who stays until leave. runID is empty outside a run.
func (sp *space) attend(ctx context.Context, runID string, operation protocol.Operation, ask asker) *attendant {
	a := &attendant{space: sp, runID: runID, operationID: operation.ID, ask: ask, clock: &sp.clock}
	a.life, a.end = context.WithCancel(ctx)
	if len(sp.grants()) == 0 {
		return a
	}
	if sp.service.options.AskHost == nil {
		a.clock = new(clock) // so that its questions buy no other operation time
	}
	all := &sp.attendants
	all.mu.Lock()
	defer all.mu.Unlock()
	if operation.Type == protocol.OpCode { // a kernel keeps the environment of its first cell
		a.socket = fmt.Sprintf("%s/kernel-%d.sock", wire.ModuleDir, crc32.ChecksumIEEE([]byte(contextOf(operation)))%socketsOfKind)
	} else {
		a.socket = all.nextSocketLocked()
	}
	all.present = append(all.present, a)
	return a
}

func (all *attendants) nextSocketLocked() (socket string) {
	for range socketsOfKind {
		all.commands++
		socket = fmt.Sprintf("%s/command-%d.sock", wire.ModuleDir, all.commands%socketsOfKind)
		if !slices.ContainsFunc(all.present, func(a *attendant) bool { return a.socket == socket }) {
			break
		}
	}
	return socket
}

// at returns who answers for a socket, or nil. Among a kernel's cells that is the
// one that has begun, or else the first, whose call has overtaken the news of that.
func (all *attendants) at(socket string) (found *attendant) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, a := range all.present {
		if a.socket == socket && (found == nil || a.begun.Load()) {
			found = a
		}
	}
	return found
}

// leave withdraws any open question, and returns once ask will not be called again.
func (a *attendant) leave() {
	a.end()
	a.asking.Lock()
	defer a.asking.Unlock()
	all := &a.space.attendants
	all.mu.Lock()
	defer all.mu.Unlock()
	all.present = slices.DeleteFunc(all.present, func(other *attendant) bool { return other == a })
}

// approve returns nil once someone has approved a call. The attendant may be nil.
func (a *attendant) approve(ctx context.Context, name string, call *capability.Call, entry protocol.AuditEntry) error {
	reason := entry.Target + " needs approval"
	refusal := func(format string, args ...any) error {
		return protocol.Errorf(protocol.CodePolicyDenied, "%s, and %s", reason, fmt.Sprintf(format, args...))
	}
	if a == nil || a.ask == nil {
		return refusal("nobody can be asked here; call it from a run in a space that lasts, and not in the background")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	a.asking.Lock()
	defer a.asking.Unlock()
	if a.life.Err() != nil || ctx.Err() != nil {
		return refusal("its operation ended before anyone was asked")
	}
	defer a.clock.stop()()
	a.space.audit(askedEntry(entry, policy.Decision{Rule: "requireApproval", Reason: reason}))
	// Each question has an id of its own, so that an answer sent twice cannot approve the next call.
	answer, keyID, err := a.ask(ctx, protocol.PendingApproval{
		OperationID: store.NewID("call_"), OperationType: protocol.OpCapability, Reason: reason,
		Details: map[string]any{"capability": name, "tool": call.Tool.Name, "arguments": call.Arguments},
	})
	if errors.Is(context.Cause(ctx), ErrRevoked) { // no request follows the run now, so nothing else would end it
		for _, r := range a.space.service.runsWhere(func(_ *space, id string) bool { return id == a.runID }) {
			r.cancel(ErrRevoked)
		}
	}
	if err != nil {
		return refusal("got no answer: %v", err)
	}
	a.space.audit(answerEntry(entry, answer, keyID))
	if answer.Decision != protocol.Approved {
		return refusal("was denied: %s", cmp.Or(answer.Reason, "no reason was given"))
	}
	return nil
}

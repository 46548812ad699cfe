package space

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A kind says what is kept of a space.
type kind struct {
	// recorded spaces are in the history. Only they can expire, pause, be forked, or have a run wait for Resume.
	recorded bool
	// keepsRuns puts the runs and the audit log in the history.
	keepsRuns bool
	// keepsFiles lets the files outlive the sandbox, so that the space can start again.
	keepsFiles bool
}

var (
	lasting  = kind{recorded: true, keepsRuns: true, keepsFiles: true}
	oneShot  = kind{keepsRuns: true}
	detached = kind{keepsFiles: true}
	scratch  = kind{}
)

// A space is a live space. Callers reach it through a Space.
type space struct {
	id, keyID string
	kind      kind
	service   *Service
	// recordHistory takes the space's own record, and runHistory its runs. Each may discard them.
	recordHistory, runHistory history.History
	gate                      *egress.Gate

	// life ends when the space does or the service closes. Its cause says which.
	life   context.Context
	cancel context.CancelCauseFunc

	// settings are replaced whole, so that readers never wait. recordMu orders their writes to the store.
	settings atomic.Pointer[settings]
	recordMu sync.Mutex

	lifecycle
	// needsReconcile asks the background to call reconcile.
	needsReconcile atomic.Bool
	activity

	// editing is a semaphore for edits of files, which a cancelled run need not wait for.
	editing    chan struct{}
	ports      portSlots
	kernels    kernelStates
	modules    modules
	executions executions
	clock      clock
	// trusting is the guest that was last given the certificate authority.
	trusting atomic.Pointer[guestclient.Client]
	// sessionTurns has a lock for each shell session, held by its running command.
	sessionTurns keylock.Table[string]
}

// settings are a space's record, with the policy that it resolves to.
type settings struct {
	record store.Space
	policy *policy.Policy
}

func (s *Service) newSpace(record store.Space, rules *policy.Policy, kind kind) *space {
	sp := &space{
		id: record.ID, keyID: record.KeyID, kind: kind, service: s,
		recordHistory: history.Discard, runHistory: history.Discard,
		editing: make(chan struct{}, 1), ports: portSlots{open: make(chan struct{}, wire.MaxDials)},
	}
	if kind.recorded {
		sp.recordHistory = s.history
	}
	if kind.keepsRuns {
		sp.runHistory = s.history
	}
	sp.life, sp.cancel = context.WithCancelCause(s.life)
	sp.settings.Store(&settings{record, policyFor(record.Login, rules)})
	sp.gate = sp.newGate()
	sp.resetIdle()
	return sp
}

// record returns the present record, which must not be changed.
func (sp *space) record() *store.Space { return &sp.settings.Load().record }

// policy returns the rules that are in force now.
func (sp *space) policy() *policy.Policy { return sp.settings.Load().policy }

// editRecord lets edit change a copy of the settings and store it. Unless that fails, the copy comes into force.
// Nothing can be edited once the space has been destroyed or handed over.
func (sp *space) editRecord(edit func(*settings) error) error {
	sp.recordMu.Lock()
	defer sp.recordMu.Unlock()
	if sp.service.spaces.get(sp.id) != sp {
		return context.Cause(sp.life)
	}
	next := *sp.settings.Load()
	if err := edit(&next); err != nil {
		return err
	}
	sp.settings.Store(&next)
	return nil
}

// end ends the space's life, which cancels all work in it, and frees its slot. It may be repeated.
func (sp *space) end(cause error) {
	sp.cancel(cause)
	sp.service.spaces.remove(sp)
}

// within returns a context that also ends when the space does.
func (sp *space) within(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(sp.life, func() { cancel(context.Cause(sp.life)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// audit adds to the space's audit log.
func (sp *space) audit(entry protocol.AuditEntry) {
	if sp.kind.keepsRuns {
		sp.service.audit.Record(sp.id, entry)
	}
}

// auditDecision records how the policy answered a request that ended with err.
func (sp *space) auditDecision(entry protocol.AuditEntry, err error) {
	entry.Kind, entry.Outcome = protocol.AuditDecision, protocol.OutcomeAllowed
	if denied, ok := errors.AsType[policy.Denial](err); ok {
		entry.Outcome, entry.Rule, entry.Reason = protocol.OutcomeDenied, denied.Rule, denied.Reason
	}
	sp.audit(entry)
}

// checkKey keeps what still runs in a revoked key's space from acting outside it.
func (sp *space) checkKey() error {
	if sp.service.keys.Context(sp.keyID).Err() != nil {
		return protocol.Errorf(protocol.CodeForbidden,
			"this space's API key has been revoked, so it has no network and no capabilities; "+
				"fork it with an admin key")
	}
	return nil
}

// enforce audits the decision on a request outside a run, and returns a denial as an error for the caller.
func (sp *space) enforce(entry protocol.AuditEntry, decision policy.Decision) error {
	sp.auditDecision(entry, decision.Err())
	return sp.explain(decision.Err())
}

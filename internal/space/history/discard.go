package history

import (
	"context"
	"encoding/json"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Discard takes every write, and finds nothing.
var Discard History = discard{}

type discard struct{}

func (discard) Ping(context.Context) error { return nil }

func (discard) CreateSpace(context.Context, store.Space) error { return nil }

func (discard) UpdateSpace(context.Context, store.Space) error { return nil }

func (discard) InterruptSpace(context.Context, string, protocol.Interruption) error { return nil }

func (discard) SetFrozen(context.Context, string, bool) error { return nil }

func (discard) DestroySpace(context.Context, string, time.Time) error { return nil }

func (discard) SetKernels(context.Context, string, []store.Kernel) error { return nil }

func (discard) GetSpace(context.Context, string) (store.Space, error) {
	return store.Space{}, store.ErrNotFound
}

func (discard) EachSpace(context.Context, store.SpaceFilter, func(store.Space) bool) error {
	return nil
}

func (discard) StartRun(context.Context, store.Run) error { return nil }

func (discard) AppendEvent(context.Context, string, json.RawMessage) error { return nil }

func (discard) FinishRun(context.Context, string, protocol.RunStatus, time.Time, ...json.RawMessage) error {
	return nil
}

func (discard) RewriteRun(context.Context, protocol.Run, []json.RawMessage) error { return nil }

func (discard) FindRun(context.Context, string) (store.Run, error) {
	return store.Run{}, store.ErrNotFound
}

func (discard) GetRun(context.Context, string) (store.Run, error) {
	return store.Run{}, store.ErrNotFound
}

func (discard) LoadEvents(context.Context, *store.Run) error { return nil }

func (discard) ListRuns(context.Context, string, protocol.RunStatus, int, int) ([]store.Run, bool, error) {
	return nil, false, nil
}

func (discard) KeyOfRuns(context.Context, string) (string, error) { return "", store.ErrNotFound }

func (discard) SuspendRun(context.Context, protocol.Run, protocol.Message, ...json.RawMessage) error {
	return nil
}

func (discard) RemainingOperations(context.Context, string, string) (protocol.Message, error) {
	return protocol.Message{}, store.ErrNotFound
}

func (discard) ResumeRun(context.Context, string, store.Audit) error { return nil }

func (discard) CancelWait(context.Context, string, string) error { return nil }

func (discard) CancelWaitingRun(context.Context, string, time.Time) error { return nil }

func (discard) CancelWaitingRuns(context.Context, string, time.Time) error { return nil }

func (discard) AwaitingRuns(context.Context, string, bool, int, int) ([]store.Run, bool, error) {
	return nil, false, nil
}

func (discard) AppendAudit(context.Context, []store.Audit) error { return nil }

func (discard) TrimAudit(context.Context, string, protocol.AuditKind, protocol.Outcome, int) error {
	return nil
}

func (discard) ListAudit(context.Context, string, string, string, int, int) ([]protocol.AuditEntry, bool, error) {
	return []protocol.AuditEntry{}, false, nil
}

// Package history is what the service remembers of spaces and runs. It is either stored or discarded,
// and the service works alike with both.
package history

import (
	"context"
	"encoding/json"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// History has the records of spaces, their runs and their audit logs.
// A *store.Store is one, and documents each method.
type History interface {
	Ping(ctx context.Context) error

	CreateSpace(ctx context.Context, space store.Space) error
	UpdateSpace(ctx context.Context, space store.Space) error
	InterruptSpace(ctx context.Context, id string, interruption protocol.Interruption) error
	SetFrozen(ctx context.Context, id string, frozen bool) error
	DestroySpace(ctx context.Context, id string, at time.Time) error
	SetKernels(ctx context.Context, spaceID string, kernels []store.Kernel) error
	GetSpace(ctx context.Context, id string) (store.Space, error)
	EachSpace(ctx context.Context, filter store.SpaceFilter, visit func(store.Space) bool) error

	StartRun(ctx context.Context, run store.Run) error
	AppendEvent(ctx context.Context, runID string, event json.RawMessage) error
	FinishRun(
		ctx context.Context, runID string, status protocol.RunStatus, at time.Time, events ...json.RawMessage,
	) error
	RewriteRun(ctx context.Context, run protocol.Run, events []json.RawMessage) error
	FindRun(ctx context.Context, id string) (store.Run, error)
	GetRun(ctx context.Context, id string) (store.Run, error)
	LoadEvents(ctx context.Context, run *store.Run) error
	ListRuns(
		ctx context.Context, spaceID string, status protocol.RunStatus, limit, offset int,
	) ([]store.Run, bool, error)
	KeyOfRuns(ctx context.Context, spaceID string) (string, error)

	SuspendRun(ctx context.Context, run protocol.Run, remaining protocol.Message, events ...json.RawMessage) error
	RemainingOperations(ctx context.Context, runID, operationID string) (protocol.Message, error)
	ResumeRun(ctx context.Context, ownerID string, answer store.Audit) error
	CancelWait(ctx context.Context, runID, ownerID string) error
	CancelWaitingRun(ctx context.Context, runID string, at time.Time) error
	CancelWaitingRuns(ctx context.Context, spaceID string, at time.Time) error
	AwaitingRuns(ctx context.Context, keyID string, allKeys bool, limit, offset int) ([]store.Run, bool, error)

	AppendAudit(ctx context.Context, entries []store.Audit) error
	TrimAudit(ctx context.Context, spaceID string, kind protocol.AuditKind, outcome protocol.Outcome, keep int) error
	ListAudit(
		ctx context.Context, spaceID, kind, outcome string, limit, offset int,
	) ([]protocol.AuditEntry, bool, error)
}

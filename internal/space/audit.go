package space

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// auditDelay is how long an entry that nobody waits for may stay unwritten.
	auditDelay = 250 * time.Millisecond
	// maxUnwritten bounds the entries held while the database takes none.
	maxUnwritten = 50_000

	// A workload decides how many connections and calls it tries, so those alone
	// are bounded, and by outcome, so that blocked ones cannot push out made ones.
	maxConnectionsPerWrite = 64
	keptConnections        = 10_000
	trimEvery              = 1000
	// otherHosts and otherTools are the targets of the entries that count those past the bound.
	otherHosts = "(other hosts)"
	otherTools = "(other tools)"
)

// An auditLog writes the audit entries of all spaces, in batches, to keep a
// transaction off the path of each operation.
type auditLog struct {
	store *store.Store
	log   *slog.Logger

	// writing is held from taking a batch until it is written.
	writing sync.Mutex

	mu        sync.Mutex
	last      time.Time
	unwritten []store.Audit
	// connections holds the indexes in unwritten of each space's connections and calls.
	connections map[connectionClass][]int
	untrimmed   map[connectionClass]int
	timer       *time.Timer
	closed      bool
}

type connectionClass struct {
	spaceID string
	kind    protocol.AuditKind
	outcome protocol.Outcome
}

// byWorkload reports whether a program can cause any number of such entries.
func byWorkload(entry protocol.AuditEntry) bool {
	return entry.Kind == protocol.AuditConnection || entry.Kind == protocol.AuditCapability
}

func newAuditLog(database *store.Store, log *slog.Logger) *auditLog {
	return &auditLog{store: database, log: log, connections: map[connectionClass][]int{}, untrimmed: map[connectionClass]int{}}
}

// stamp completes an entry. No two get the same time, which orders them.
func (a *auditLog) stamp(spaceID string, entry protocol.AuditEntry) store.Audit {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := store.Now(); now.After(a.last) {
		a.last = now
	} else {
		a.last = a.last.Add(time.Microsecond)
	}
	entry.Timestamp, entry.Target, entry.Reason = a.last, clip(entry.Target), clip(entry.Reason)
	return store.Audit{SpaceID: spaceID, AuditEntry: entry}
}

func (a *auditLog) add(spaceID string, entry protocol.AuditEntry) {
	stamped := a.stamp(spaceID, entry)
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.unwritten) >= maxUnwritten || byWorkload(entry) && a.foldLocked(&stamped) {
		return
	}
	a.unwritten = append(a.unwritten, stamped)
	a.scheduleLocked()
}

func (a *auditLog) scheduleLocked() {
	if a.timer == nil && !a.closed {
		a.timer = time.AfterFunc(auditDelay, a.flush)
	}
}

// foldLocked counts a connection or a call as a repeat of an unwritten one, if it can.
func (a *auditLog) foldLocked(entry *store.Audit) bool {
	class := connectionClass{entry.SpaceID, entry.Kind, entry.Outcome}
	indexes := a.connections[class]
	if len(indexes) >= maxConnectionsPerWrite {
		entry.AuditEntry = protocol.AuditEntry{Timestamp: entry.Timestamp, Kind: entry.Kind, Outcome: entry.Outcome, Action: "connect", Target: otherHosts}
		if entry.Kind == protocol.AuditCapability {
			entry.Action, entry.Target = "call", otherTools
		}
	}
	for _, i := range indexes {
		if like := &a.unwritten[i]; like.Action == entry.Action && like.Target == entry.Target && like.Address == entry.Address && like.Rule == entry.Rule &&
			like.RunID == entry.RunID && like.OperationID == entry.OperationID && (entry.Kind == protocol.AuditConnection || like.Reason == entry.Reason) {
			like.Repeats++
			return true
		}
	}
	a.connections[class] = append(indexes, len(a.unwritten))
	return false
}

// flush returns once all that was added is written, or put back for a later try.
func (a *auditLog) flush() {
	a.writing.Lock()
	defer a.writing.Unlock()
	batch, overgrown := a.take()
	if len(batch) == 0 {
		return
	}
	if err := a.store.AppendAudit(context.Background(), batch); err != nil {
		a.log.Error("cannot write the audit log", "entries", len(batch), "error", err)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.unwritten = append(a.unwritten, batch...)
		a.scheduleLocked()
		return
	}
	for _, class := range overgrown {
		if err := a.store.TrimAudit(context.Background(), class.spaceID, class.kind, class.outcome, keptConnections); err != nil {
			a.log.Error("cannot trim the audit log", "space", class.spaceID, "error", err)
		}
	}
}

func (a *auditLog) take() (batch []store.Audit, overgrown []connectionClass) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for class, indexes := range a.connections {
		if a.untrimmed[class] += len(indexes); a.untrimmed[class] >= trimEvery {
			overgrown = append(overgrown, class)
			delete(a.untrimmed, class)
		}
	}
	if len(a.untrimmed) > maxUnwritten { // most are of spaces that are gone
		clear(a.untrimmed)
	}
	clear(a.connections)
	if a.timer != nil {
		a.timer.Stop()
	}
	batch, a.unwritten, a.timer = a.unwritten, nil, nil
	return batch, overgrown
}

// close writes what it can, and tries no more.
func (a *auditLog) close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	a.flush()
}

// audit adds to the space's audit log. What a caller is told of, other than
// that a request was allowed, is written before this returns.
func (sp *space) audit(entry protocol.AuditEntry) {
	if sp.auditLog == nil {
		return
	}
	sp.auditLog.add(sp.id, entry)
	routine := entry.Kind == protocol.AuditDecision && entry.Outcome == protocol.OutcomeAllowed
	if !routine && !byWorkload(entry) {
		sp.auditLog.flush()
	}
}

// ListAudit returns a page of a space's audit log, newest first, also when the
// space is gone. The query's Status selects by outcome, and an empty kind selects all.
func (s *Service) ListAudit(ctx context.Context, caller Caller, spaceID string, kind protocol.AuditKind, query Query) (page []protocol.AuditEntry, hasMore bool, err error) {
	limit, err := checkQuery(query, protocol.OutcomeAllowed, protocol.OutcomeDenied, protocol.OutcomeAsked, protocol.OutcomeApproved, protocol.OutcomeFailed)
	if err != nil {
		return nil, false, err
	}
	kinds := []protocol.AuditKind{protocol.AuditDecision, protocol.AuditApproval, protocol.AuditConnection, protocol.AuditPolicy, protocol.AuditCapability}
	if kind != "" && !slices.Contains(kinds, kind) {
		return nil, false, protocol.Invalid("kind", "must be one of %q, not %.80q", kinds, kind)
	}
	if err := s.checkHistory(ctx, caller, spaceID); err != nil || s.store == nil {
		return []protocol.AuditEntry{}, false, err
	}
	s.auditLog.flush()
	return s.store.ListAudit(ctx, spaceID, string(kind), query.Status, limit, query.Offset)
}

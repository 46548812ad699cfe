// Package audit keeps each space's log of decisions, approvals, connections, calls and uses of secrets.
package audit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// flushDelay is how long an entry that nobody waits for may stay unwritten.
	flushDelay = 250 * time.Millisecond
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

// A Log writes the audit entries of all spaces, in batches, to keep a
// transaction off the path of each operation.
type Log struct {
	records history.History
	log     *slog.Logger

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

// causedByWorkload reports whether a program can cause any number of such entries.
func causedByWorkload(entry protocol.AuditEntry) bool {
	return entry.Kind == protocol.AuditConnection || entry.Kind == protocol.AuditCapability ||
		entry.Kind == protocol.AuditSecret
}

// New returns a log that must be closed.
func New(records history.History, log *slog.Logger) *Log {
	return &Log{
		records: records, log: log, connections: map[connectionClass][]int{}, untrimmed: map[connectionClass]int{},
	}
}

// Stamp completes an entry. No two get the same time, which orders them.
func (l *Log) Stamp(spaceID string, entry protocol.AuditEntry) store.Audit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := store.Now(); now.After(l.last) {
		l.last = now
	} else {
		l.last = l.last.Add(time.Microsecond)
	}
	entry.Timestamp, entry.Target, entry.Reason = l.last, output.Clip(entry.Target), output.Clip(entry.Reason)
	return store.Audit{SpaceID: spaceID, AuditEntry: entry}
}

// Record adds an entry. One that a caller is told of, other than that a
// request was allowed, is written before this returns.
func (l *Log) Record(spaceID string, entry protocol.AuditEntry) {
	l.add(spaceID, entry)
	routine := entry.Kind == protocol.AuditDecision && entry.Outcome == protocol.OutcomeAllowed
	if !routine && !causedByWorkload(entry) {
		l.Flush()
	}
}

func (l *Log) add(spaceID string, entry protocol.AuditEntry) {
	stamped := l.Stamp(spaceID, entry)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unwritten) >= maxUnwritten || causedByWorkload(entry) && l.countRepeatLocked(&stamped) {
		return
	}
	l.unwritten = append(l.unwritten, stamped)
	l.scheduleLocked()
}

func (l *Log) scheduleLocked() {
	if l.timer == nil && !l.closed {
		l.timer = time.AfterFunc(flushDelay, l.Flush)
	}
}

// countRepeatLocked counts a connection or a call as a repeat of an unwritten one, if it can.
func (l *Log) countRepeatLocked(entry *store.Audit) bool {
	class := connectionClass{entry.SpaceID, entry.Kind, entry.Outcome}
	indexes := l.connections[class]
	if len(indexes) >= maxConnectionsPerWrite {
		entry.AuditEntry = protocol.AuditEntry{
			Timestamp: entry.Timestamp, Kind: entry.Kind, Outcome: entry.Outcome, Action: "connect", Target: otherHosts,
			Secret: entry.Secret,
		}
		if entry.Kind == protocol.AuditCapability {
			entry.Action, entry.Target = "call", otherTools
		}
		if entry.Kind == protocol.AuditSecret {
			entry.Action = "send"
		}
	}
	for _, i := range indexes {
		like := &l.unwritten[i]
		if like.Action == entry.Action && like.Target == entry.Target && like.Address == entry.Address &&
			like.Rule == entry.Rule && like.Secret == entry.Secret &&
			like.RunID == entry.RunID && like.OperationID == entry.OperationID &&
			(entry.Kind == protocol.AuditConnection || like.Reason == entry.Reason) {
			like.Repeats++
			return true
		}
	}
	l.connections[class] = append(indexes, len(l.unwritten))
	return false
}

// Flush returns once all that was added is written, or put back for a later try.
func (l *Log) Flush() {
	l.writing.Lock()
	defer l.writing.Unlock()
	batch, toTrim := l.take()
	if len(batch) == 0 {
		return
	}
	if err := l.records.AppendAudit(context.Background(), batch); err != nil {
		l.log.Error("cannot write the audit log", "entries", len(batch), "error", err)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unwritten = append(l.unwritten, batch...)
		l.scheduleLocked()
		return
	}
	for _, class := range toTrim {
		err := l.records.TrimAudit(context.Background(), class.spaceID, class.kind, class.outcome, keptConnections)
		if err != nil {
			l.log.Error("cannot trim the audit log", "space", class.spaceID, "error", err)
		}
	}
}

func (l *Log) take() (batch []store.Audit, toTrim []connectionClass) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for class, indexes := range l.connections {
		l.untrimmed[class] += len(indexes)
		if l.untrimmed[class] >= trimEvery {
			toTrim = append(toTrim, class)
			delete(l.untrimmed, class)
		}
	}
	if len(l.untrimmed) > maxUnwritten { // most are of spaces that are gone
		clear(l.untrimmed)
	}
	clear(l.connections)
	if l.timer != nil {
		l.timer.Stop()
	}
	batch, l.unwritten, l.timer = l.unwritten, nil, nil
	return batch, toTrim
}

// Close writes what it can, and tries no more.
func (l *Log) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Flush()
}

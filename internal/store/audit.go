package store

import (
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

// An Audit is an entry in the audit log of a space.
type Audit struct {
	SpaceID string
	protocol.AuditEntry
}

// AppendAudit adds entries, all or nothing.
func (s *Store) AppendAudit(ctx context.Context, entries []Audit) error {
	return s.transact(ctx, func(exec executor) error { return appendAudit(exec, entries...) })
}

func appendAudit(exec executor, entries ...Audit) error {
	for _, entry := range entries {
		err := exec("AppendAudit", entry.SpaceID, entry.Timestamp.UnixMicro(),
			string(entry.Kind), string(entry.Outcome), jsonText{entry.AuditEntry})
		if err != nil {
			return err
		}
	}
	return nil
}

// ListAudit returns a page of a space's audit log, newest first. An empty kind
// or outcome selects all.
func (s *Store) ListAudit(
	ctx context.Context, spaceID, kind, outcome string, limit, offset int,
) (page []protocol.AuditEntry, hasMore bool, err error) {
	page, err = queryAll(ctx, s, scanJSON[protocol.AuditEntry], "ListAudit", spaceID, kind, outcome, limit+1, offset)
	return page[:min(len(page), limit)], len(page) > limit, err
}

// TrimAudit keeps only the newest of a space's entries of a kind that had an outcome.
func (s *Store) TrimAudit(
	ctx context.Context, spaceID string, kind protocol.AuditKind, outcome protocol.Outcome, keep int,
) error {
	return ignoreNotFound(s.exec(ctx, "TrimAudit", spaceID, string(outcome), keep, string(kind)))
}

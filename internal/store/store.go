// Package store keeps API keys, spaces, runs and all other records in a database.
//
// A write that has returned survives the death of the process. It survives a
// power failure too, unless it is history (runs, audit entries and the like),
// which SQLite syncs within half a second; see durable.go. The schema is in
// migrations/ and the statements are in queries/, both in SQL that SQLite and
// PostgreSQL share.
package store

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// ErrNotFound means that no record matches.
var ErrNotFound = errors.New("not found")

// ErrUnavailable is wrapped, with the cause, by every error that is due to an
// outage of the database. A write that fails this way may still have been applied.
var ErrUnavailable = protocol.Errorf(protocol.CodeUnavailable, "the database is unavailable; try again shortly")

// A Store is an open database. Its methods may run at once, and other
// processes may have the same database open.
type Store struct{ db database }

// IsURL reports whether a target of Open is a PostgreSQL URL, and not the path of a file.
func IsURL(target string) bool {
	return strings.HasPrefix(target, "postgres://") || strings.HasPrefix(target, "postgresql://")
}

// Open returns the database at target, which it migrates as needed. That is a
// postgres:// URL, or the path of a SQLite file, which it makes if there is none.
func Open(ctx context.Context, target string) (*Store, error) {
	open := openSQLite
	if IsURL(target) {
		open = openPostgres
	}
	db, err := open(ctx, target)
	if err != nil {
		return nil, err
	}
	return &Store{db}, nil
}

// Shared reports whether processes on other machines may have the database open.
func (s *Store) Shared() bool {
	_, shared := s.db.(*postgres)
	return shared
}

// LocalAddr returns the local address of a connection to the database. It is
// loopback for a file or a Unix socket.
func (s *Store) LocalAddr(ctx context.Context) (netip.Addr, error) {
	if p, shared := s.db.(*postgres); shared {
		return p.localAddr(ctx)
	}
	return loopback, nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Ping returns nil if the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.KeyOfRuns(ctx, "")
	return ignoreNotFound(err)
}

// Close releases the database. It may be repeated.
func (s *Store) Close() error { return s.db.close() }

// Package store keeps API keys, spaces and runs in a database.
//
// A write that has returned survives the death of the process. The schema is
// in migrations/ and the statements are in queries/, both in SQL that SQLite
// and PostgreSQL share.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the database/sql driver
)

// ErrNotFound means that no record matches.
var ErrNotFound = errors.New("not found")

const readers = 4

// A Store is an open database. Its methods may run at once, and other
// processes may have the same database open.
type Store struct {
	// SQLite admits one writer at a time, and makes the others poll. With one
	// connection for all writes, they queue in the process instead.
	writer     *sql.DB
	reader     *sql.DB
	statements map[string]*sql.Stmt
}

// Open returns the SQLite database at path, which it makes and migrates as needed.
func Open(ctx context.Context, path string) (*Store, error) {
	s := new(Store)
	if err := s.open(ctx, path); err != nil {
		return nil, errors.Join(fmt.Errorf("open database %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	lock, err := lockSchema(ctx, path)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := createPrivate(path); err != nil {
		return err
	}
	if s.writer, err = connect(path, 1, "journal_mode(WAL)", "synchronous(NORMAL)", "foreign_keys(ON)", "journal_size_limit(67108864)"); err != nil {
		return err
	}
	if err := migrate(ctx, s.writer); err != nil {
		return err
	}
	if s.reader, err = connect(path, readers, "query_only(ON)"); err != nil {
		return err
	}
	return s.prepare(ctx)
}

// createPrivate makes the file before SQLite would make it readable by all. It
// never opens one that exists, since closing it would drop this process's locks.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func connect(path string, connections int, pragmas ...string) (*sql.DB, error) {
	settings := url.Values{"_busy_timeout": {"15000"}, "_txlock": {"immediate"}, "_pragma": pragmas}
	address := url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// Ping returns nil if the database answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.KeyOfRuns(ctx, "")
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Close releases the database. It may be repeated.
func (s *Store) Close() (err error) {
	for _, db := range []*sql.DB{s.reader, s.writer} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

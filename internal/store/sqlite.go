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
	"strings"
	"syscall"
	"time"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the database/sql driver
)

const (
	readers = 4
	// busyTimeout is how long a statement waits for another process's lock.
	busyTimeout = 15 * time.Second
)

// sqlite is the database in a file.
type sqlite struct {
	// SQLite admits one writer at a time, and makes the others poll. With one
	// connection for all writes, they queue in the process instead.
	writer     *sql.DB
	reader     *sql.DB
	statements map[string]statement
	spare      Spare
	wal        walSyncer
	scrubber   scrubber
}

type statement struct {
	*sql.Stmt
	writes, history, erases bool
}

func openSQLite(ctx context.Context, path string) (database, error) {
	s := new(sqlite)
	if err := s.open(ctx, path); err != nil {
		return nil, errors.Join(fmt.Errorf("open database %s: %w", path, err), s.close())
	}
	return s, nil
}

func (s *sqlite) open(ctx context.Context, path string) error {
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
	if path, err = filepath.EvalSymlinks(path); err != nil { // as SQLite does, to place its log
		return err
	}
	_, err = os.Stat(path + "-wal")
	hadLog := err == nil
	s.writer, err = connect(path, 1, "journal_mode(WAL)", "synchronous(NORMAL)",
		"foreign_keys(ON)", "journal_size_limit(67108864)", "secure_delete(ON)")
	if err != nil {
		return err
	}
	if err := migrate(ctx, goose.DialectSQLite3, s.writer); err != nil {
		return err
	}
	if s.reader, err = connect(path, readers, "query_only(ON)"); err != nil {
		return err
	}
	s.wal.path, s.scrubber.writer = path+"-wal", s.writer
	if hadLog { // a process may have died before it scrubbed
		time.AfterFunc(scrubInterval, s.scrubber.scrub)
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
	settings := url.Values{
		"_busy_timeout": {fmt.Sprint(busyTimeout.Milliseconds())}, "_txlock": {"immediate"}, "_pragma": pragmas,
	}
	address := url.URL{Scheme: "file", Path: path, RawQuery: settings.Encode()}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// lockSchema waits until no other process is making or migrating the database.
// The lock lasts until the file is closed.
func lockSchema(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path+"-schema.lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, file.Close())
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), file.Close())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// prepare compiles every statement: a SELECT for the readers, others for the writer.
func (s *sqlite) prepare(ctx context.Context) error {
	s.statements = map[string]statement{}
	return eachQuery(false, func(file, name, text string) error {
		db, writes := s.reader, !strings.HasPrefix(text, "SELECT")
		if writes {
			db = s.writer
		}
		prepared, err := db.PrepareContext(ctx, text)
		if err != nil {
			return fmt.Errorf("prepare %s: %w", name, err)
		}
		s.statements[name] = statement{prepared, writes, isHistory(file), strings.Contains(text, erasesMarker)}
		return nil
	})
}

// commit runs a write through retryWhenFull, and then syncs the log: at once, or for history a little later.
func (s *sqlite) commit(ctx context.Context, write func() (history bool, err error)) error {
	var history bool
	err := s.retryWhenFull(ctx, func() (err error) {
		history, err = write()
		return err
	})
	if err == nil && !history {
		return s.wal.sync()
	}
	s.wal.syncLater()
	return err
}

func (s *sqlite) exec(ctx context.Context, write call, _ ...call) error {
	prepared := s.statements[write.name]
	err := s.commit(ctx, func() (bool, error) {
		return prepared.history, changed(prepared.ExecContext(context.WithoutCancel(ctx), write.args...))
	})
	if err == nil && prepared.erases {
		s.scrubber.scrub()
	}
	return err
}

func (s *sqlite) transact(ctx context.Context, body func(executor) error) error {
	var erased bool
	err := s.commit(ctx, func() (bool, error) { return s.transactOnce(ctx, body, &erased) })
	if err == nil && erased {
		s.scrubber.scrub()
	}
	return err
}

func (s *sqlite) transactOnce(ctx context.Context, body func(executor) error, erased *bool) (history bool, err error) {
	tx, err := s.writer.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return false, err
	}
	history = true
	err = body(func(name string, args ...any) error {
		if isLock(name) {
			return nil // the transaction has the whole database
		}
		prepared := s.statements[name]
		err := changed(tx.Stmt(prepared.Stmt).Exec(args...))
		history = history && prepared.history
		*erased = *erased || err == nil && prepared.erases
		return err
	})
	if err != nil {
		return false, errors.Join(err, tx.Rollback())
	}
	return history, tx.Commit()
}

func changed(result sql.Result, err error) error {
	if err != nil {
		return fmt.Errorf("write to the database: %w", err)
	}
	count, err := result.RowsAffected()
	if err == nil && count == 0 {
		return ErrNotFound
	}
	return err
}

func (s *sqlite) query(ctx context.Context, read call, visit func(row) bool) error {
	if prepared := s.statements[read.name]; prepared.writes {
		return s.commit(ctx, func() (bool, error) { return prepared.history, s.queryOnce(ctx, read, visit) })
	}
	return s.retryWhenFull(ctx, func() error { return s.queryOnce(ctx, read, visit) })
}

func (s *sqlite) queryOnce(ctx context.Context, read call, visit func(row) bool) error {
	rows, err := s.statements[read.name].QueryContext(ctx, read.args...)
	if err != nil {
		return fmt.Errorf("read the database: %w", err)
	}
	for rows.Next() {
		if !visit(rows) {
			break
		}
	}
	// A write that returns rows is committed by Close.
	return errors.Join(rows.Err(), rows.Close())
}

func (s *sqlite) close() (err error) {
	s.scrubber.close()
	for _, db := range []*sql.DB{s.reader, s.writer} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

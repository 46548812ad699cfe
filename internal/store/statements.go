package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// Each statement in these files follows a line "-- name: NAME".
//
//go:embed queries/*.sql
var queryFiles embed.FS

// queries returns the text of every statement by name.
func queries() (map[string]string, error) {
	paths, err := fs.Glob(queryFiles, "queries/*.sql")
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string)
	for _, path := range paths {
		file, err := queryFiles.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for _, section := range strings.Split(string(file), "-- name: ")[1:] {
			name, text, _ := strings.Cut(section, "\n")
			// The driver compiles anew, at each use, a statement that any text follows.
			texts[strings.TrimSpace(name)], _, _ = strings.Cut(strings.TrimSpace(text)+"\n", ";\n")
		}
	}
	return texts, nil
}

// prepare compiles every statement: a SELECT for the readers, others for the writer.
func (s *Store) prepare(ctx context.Context) error {
	texts, err := queries()
	if err != nil {
		return err
	}
	s.statements = make(map[string]*sql.Stmt, len(texts))
	for name, text := range texts {
		db := s.writer
		if strings.HasPrefix(text, "SELECT") {
			db = s.reader
		}
		if s.statements[name], err = db.PrepareContext(ctx, text); err != nil {
			return fmt.Errorf("prepare %s: %w", name, err)
		}
	}
	return nil
}

// exec runs a statement that writes, and returns ErrNotFound if it changed no
// row. A write is never interrupted, so that its caller knows whether it happened.
func (s *Store) exec(ctx context.Context, name string, args ...any) error {
	return changed(s.statements[name].ExecContext(context.WithoutCancel(ctx), args...))
}

// An executor is exec within a transaction.
type executor func(name string, args ...any) error

// transact is exec for several statements, which apply together or not at all.
func (s *Store) transact(ctx context.Context, body func(executor) error) error {
	tx, err := s.writer.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	err = body(func(name string, args ...any) error {
		return changed(tx.Stmt(s.statements[name]).Exec(args...))
	})
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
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

func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// A row is the current row of a result.
type row interface{ Scan(columns ...any) error }

// one returns the first row of a statement's result, or ErrNotFound.
func one[T any](ctx context.Context, s *Store, scan func(row) (T, error), name string, args ...any) (T, error) {
	value, err := scan(s.statements[name].QueryRowContext(context.WithoutCancel(ctx), args...))
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return value, err
}

// each visits the rows of a statement's result until visit returns false.
func each[T any](ctx context.Context, s *Store, scan func(row) (T, error), visit func(T) bool, name string, args ...any) error {
	rows, err := s.statements[name].QueryContext(ctx, args...)
	if err != nil {
		return fmt.Errorf("read the database: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		value, err := scan(rows)
		if err != nil || !visit(value) {
			return err
		}
	}
	return rows.Err()
}

// all returns every row of a statement's result. The slice is never nil.
func all[T any](ctx context.Context, s *Store, scan func(row) (T, error), name string, args ...any) ([]T, error) {
	values := []T{}
	err := each(ctx, s, scan, func(value T) bool {
		values = append(values, value)
		return true
	}, name, args...)
	return values, err
}

func scanText(r row) (text string, err error) {
	err = r.Scan(&text)
	return text, err
}

func scanJSON[T any](r row) (value T, err error) {
	err = r.Scan(jsonText{&value})
	return value, err
}

// Now returns the time as it will read when it has been stored.
func Now() time.Time { return timeOf(time.Now().UnixMicro()) }

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func optionalTime(micros sql.NullInt64) *time.Time {
	if !micros.Valid {
		return nil
	}
	return new(timeOf(micros.Int64))
}

func optionalMicros(t *time.Time) sql.NullInt64 {
	if t == nil {
		return sql.NullInt64{}
	}
	return sql.NullInt64{Int64: t.UnixMicro(), Valid: true}
}

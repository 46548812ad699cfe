package store

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"regexp"
	"strings"
	"time"
)

// Each statement in these files follows a line "-- name: NAME".
//
//go:embed queries/*.sql
var queryFiles embed.FS

// postgresOnly ends the name of a statement that SQLite never sees.
const postgresOnly = "OnPostgres"

// postgresClause is a part of a shared statement that SQLite never sees.
var postgresClause = regexp.MustCompile(`/\* on PostgreSQL: (.*?) \*/`)

// queries returns the text of every statement of one of the databases, by name.
func queries(onPostgres bool) (map[string]string, error) {
	texts := make(map[string]string)
	return texts, eachQuery(onPostgres, func(_, name, text string) error {
		texts[name] = text
		return nil
	})
}

// eachQuery visits them with their file's name, less its directory and extension.
func eachQuery(onPostgres bool, visit func(file, name, text string) error) error {
	files, err := queryFiles.ReadDir("queries")
	if err != nil {
		return err
	}
	for _, file := range files {
		content, err := queryFiles.ReadFile("queries/" + file.Name())
		if err != nil {
			return err
		}
		for _, section := range strings.Split(string(content), "-- name: ")[1:] {
			name, text, _ := strings.Cut(section, "\n")
			name = strings.TrimSpace(name)
			if onPostgres {
				text = postgresClause.ReplaceAllString(text, "$1")
			} else if strings.HasSuffix(name, postgresOnly) {
				continue
			}
			// SQLite's driver compiles anew, at each use, a statement that any text follows.
			text, _, _ = strings.Cut(strings.TrimSpace(text)+"\n", ";\n")
			if err := visit(strings.TrimSuffix(file.Name(), ".sql"), name, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// isLock reports whether a statement only takes a lock, until its transaction
// ends. It need not find a row, and SQLite, with its one writer, passes over it.
func isLock(name string) bool {
	return strings.HasPrefix(name, "Lock") && strings.HasSuffix(name, postgresOnly)
}

// A call is a statement's name with its arguments.
type call struct {
	name string
	args []any
}

// A database carries out statements. A caller's context never interrupts a
// write, so that the caller knows whether it happened.
type database interface {
	// exec takes the locks and then writes. It returns ErrNotFound if no row changed.
	exec(ctx context.Context, write call, locks ...call) error
	transact(ctx context.Context, body func(executor) error) error
	// query visits the rows of a result until visit returns false.
	query(ctx context.Context, read call, visit func(row) bool) error
	close() error
}

// exec runs a statement that writes, and returns ErrNotFound if it changed no row.
func (s *Store) exec(ctx context.Context, name string, args ...any) error {
	return s.db.exec(ctx, call{name, args})
}

// An executor is exec within a transaction.
type executor func(name string, args ...any) error

// transact is exec for several statements, which apply together or not at all.
// On PostgreSQL each sees what others have committed meanwhile, and body runs
// again after a deadlock.
func (s *Store) transact(ctx context.Context, body func(executor) error) error {
	return s.db.transact(ctx, body)
}

func ignoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// A row is the current row of a result.
type row interface{ Scan(columns ...any) error }

// queryOne returns the first row of a statement's result, or ErrNotFound. The statement may write.
func queryOne[T any](
	ctx context.Context, s *Store, scan func(row) (T, error), name string, args ...any,
) (value T, err error) {
	scanned := ErrNotFound
	err = s.db.query(context.WithoutCancel(ctx), call{name, args}, func(r row) bool {
		value, scanned = scan(r)
		return false
	})
	return value, cmp.Or(err, scanned)
}

// queryEach visits the rows of a statement's result until visit returns false.
// PostgreSQL sends the rest regardless, so a long result needs a LIMIT.
func queryEach[T any](
	ctx context.Context, s *Store, scan func(row) (T, error), visit func(T) bool, name string, args ...any,
) error {
	var scanned error
	err := s.db.query(ctx, call{name, args}, func(r row) bool {
		var value T
		value, scanned = scan(r)
		return scanned == nil && visit(value)
	})
	return cmp.Or(err, scanned)
}

// queryAll returns every row of a statement's result. The slice is never nil.
func queryAll[T any](ctx context.Context, s *Store, scan func(row) (T, error), name string, args ...any) ([]T, error) {
	values := []T{}
	err := queryEach(ctx, s, scan, func(value T) bool {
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

package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// postgres is the database on a server.
type postgres struct {
	pool  *pgxpool.Pool
	texts map[string]string
	// timeout is how long the server may take to answer before a call fails.
	timeout time.Duration
	closed  atomic.Bool
}

func (p *postgres) close() error {
	p.closed.Store(true)
	p.pool.Close()
	return nil
}

func (p *postgres) exec(ctx context.Context, write call, locks ...call) error {
	return p.withSession(ctx, func(s *session) error {
		s.queued = append(s.queued, locks...)
		return s.send(write)
	})
}

// transact waits for a statement only if body could act on its outcome. The
// others are pipelined with the next, so most transactions take two round trips.
func (p *postgres) transact(ctx context.Context, body func(executor) error) error {
	return p.withSession(ctx, func(s *session) error {
		s.queued = []call{{name: "BeginOnPostgres"}, {"LimitIdlingOnPostgres", []any{milliseconds(p.timeout)}}}
		err := body(func(name string, args ...any) error {
			if isLock(name) || alwaysAddsARow(p.texts[name]) {
				s.queued = append(s.queued, call{name, args})
				return nil
			}
			return s.send(call{name, args})
		})
		if err == nil {
			err = ignoreNotFound(s.send(call{name: "CommitOnPostgres"}))
		}
		if err != nil && !s.conn.IsClosed() && s.conn.PgConn().TxStatus() != 'I' {
			// If this fails, the pool closes the connection, to the same effect.
			_, _ = s.conn.Exec(s.ctx, p.texts["RollbackOnPostgres"])
		}
		return err
	})
}

func alwaysAddsARow(text string) bool {
	return strings.HasPrefix(text, "INSERT") && strings.Contains(text, "VALUES") &&
		!strings.Contains(text, "ON CONFLICT")
}

// send carries out the queued calls and last in one round trip, and returns
// ErrNotFound if last changed no row.
func (s *session) send(last call) error {
	var (
		batch   pgx.Batch
		size    int
		changed int64
	)
	calls := append(s.queued, last)
	s.queued = nil
	for _, c := range calls {
		args, bytes, err := encodeArguments(c.args)
		if err != nil {
			return err
		}
		batch.Queue(s.texts[c.name], args...)
		size += bytes
	}
	s.resetWatchdog(size)
	results := s.conn.SendBatch(s.ctx, &batch)
	for range calls {
		tag, err := results.Exec()
		if err != nil {
			break // Close returns it
		}
		changed = tag.RowsAffected()
	}
	if err := results.Close(); err != nil {
		return fmt.Errorf("write to the database: %w", err)
	}
	if changed == 0 {
		return ErrNotFound
	}
	return nil
}

func (p *postgres) query(ctx context.Context, read call, visit func(row) bool) error {
	args, _, err := encodeArguments(read.args)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	return p.withSession(ctx, func(s *session) error {
		rows, err := s.conn.Query(s.ctx, p.texts[read.name], args...)
		if err == nil {
			defer rows.Close()
			for wanted := true; rows.Next(); s.resetWatchdog(0) {
				wanted = wanted && visit(unescapedRow{rows})
			}
			err = rows.Err()
		}
		if err != nil {
			return fmt.Errorf("read the database: %w", err)
		}
		return nil
	})
}

// encodeArguments converts them as database/sql does for SQLite, and escapes
// their text, whose size it returns.
func encodeArguments(args []any) (encoded []any, size int, err error) {
	encoded = make([]any, len(args))
	for i, arg := range args {
		if encoded[i], err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return nil, 0, err
		}
		if text, ok := encoded[i].(string); ok {
			encoded[i], size = escape(text), size+len(text)
		}
	}
	return encoded, size, nil
}

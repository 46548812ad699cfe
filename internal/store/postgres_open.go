package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// The URL overrides these with pool_max_conns, pool_max_conn_idle_time and connect_timeout.
const (
	defaultConnections = 8
	defaultIdleTime    = time.Minute
	defaultTimeout     = 10 * time.Second
)

// migrationTimeout bounds a migration, and the wait for another process's.
const migrationTimeout = 10 * time.Minute

func openPostgres(ctx context.Context, url string) (database, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("open database: %w", err)
	}
	server := config.ConnConfig
	p := &postgres{timeout: server.ConnectTimeout}
	if p.texts, err = queries(true); err != nil {
		return nil, err
	}
	if p.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, fmt.Errorf("open database: %w", err)
	}
	if err := p.migrate(ctx); err != nil {
		p.pool.Close()
		return nil, fmt.Errorf("open database %q at %s: %w", cmp.Or(server.Database, server.User),
			net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port))), err)
	}
	return p, nil
}

// errBadURL quotes nothing, since any part of a malformed URL may be of the password.
var errBadURL = errors.New(
	"its URL is not valid; " +
		"want postgres://USER:PASSWORD@HOST:PORT/NAME?SETTING=VALUE, with any of @/?&% in a part percent-encoded")

func parseURL(url string) (*pgxpool.Config, error) {
	_, rest, _ := strings.Cut(url, "://")
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?") {
		return nil, errBadURL // the password's tail would pass for the host or the name, which errors show
	}
	config, err := pgxpool.ParseConfig(url)
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, unread
	} else if err != nil {
		return nil, errBadURL
	}
	_, settings, _ := strings.Cut(rest, "?")
	if !strings.Contains(settings, "pool_max_conns=") {
		config.MaxConns = defaultConnections
	}
	if !strings.Contains(settings, "pool_max_conn_idle_time=") {
		config.MaxConnIdleTime = defaultIdleTime
	}
	server := config.ConnConfig
	server.ConnectTimeout = cmp.Or(server.ConnectTimeout, defaultTimeout)
	server.RuntimeParams["application_name"] = cmp.Or(server.RuntimeParams["application_name"], "spaces")
	// A call has time to find every connection dead, and to make a new one.
	config.PingTimeout = cmp.Or(config.PingTimeout, server.ConnectTimeout/(2*defaultConnections))
	config.ShouldPing = func(_ context.Context, idle pgxpool.ShouldPingParams) bool {
		return idle.IdleDuration > time.Second || hasInput(idle.Conn.PgConn().Conn())
	}
	config.BeforeClose = func(conn *pgx.Conn) {
		if conn.IsClosed() { // or its slot stays taken while the driver waits for the server to close
			_ = socketOf(conn.PgConn().Conn()).Close()
		}
	}
	return config, nil
}

// migrate holds an advisory lock, for which the other processes wait. The lock is
// scoped to a transaction, not a session, so that it works through a connection pooler.
func (p *postgres) migrate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, migrationTimeout)
	defer cancel()
	conn, err := p.pool.Acquire(ctx)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && !isOutage(pgErr) {
		return pgErr
	} else if err != nil {
		return cmp.Or(ctx.Err(), unavailable(err))
	}
	defer conn.Release()
	encoding := conn.Conn().PgConn().ParameterStatus("server_encoding")
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("its encoding is %s; make one with: createdb --encoding UTF8 --template template0", encoding)
	}
	tx, err := conn.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }() // a failure closes the connection, which frees the lock too
	if _, err := tx.Exec(ctx, p.texts["LimitIdlingOnPostgres"], milliseconds(migrationTimeout)); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, p.texts["LockSchemaOnPostgres"]); err != nil {
		return err
	}
	db := stdlib.OpenDB(*p.pool.Config().ConnConfig)
	defer db.Close()
	return migrate(ctx, goose.DialectPostgres, db)
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
)

const (
	// timePerByte is added to the timeout for a large write: a second for a megabyte.
	timePerByte = time.Microsecond
	// maxAttempts bounds the tries of a call that the server rolls back for a deadlock or a conflict.
	maxAttempts = 5
)

// A session is one call's use of a connection.
type session struct {
	*postgres
	conn *pgx.Conn
	// ctx ends when the watchdog fires, and not with the caller's.
	ctx      context.Context
	watchdog *time.Timer
	queued   []call
}

// resetWatchdog restarts the timeout, for an exchange of this many bytes.
func (s *session) resetWatchdog(bytes int) {
	s.watchdog.Reset(s.timeout + time.Duration(bytes)*timePerByte)
}

// withSession calls work with a pooled connection. It retries after a deadlock, and wraps an outage in
// ErrUnavailable.
func (p *postgres) withSession(ctx context.Context, work func(*session) error) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	s := &session{postgres: p, ctx: ctx, watchdog: time.AfterFunc(p.timeout, cancel)}
	defer s.watchdog.Stop()
	conn, err := p.pool.Acquire(ctx)
	if err != nil && p.closed.Load() {
		return errors.New("the database is closed") // not ErrUnavailable, which a caller might retry
	} else if err != nil {
		return s.outageError(err)
	}
	defer conn.Release()
	s.conn = conn.Conn()
	for attempt := 1; ; attempt++ {
		s.resetWatchdog(0)
		err := work(s)
		pgErr, isPgErr := errors.AsType[*pgconn.PgError](err)
		switch {
		case err == nil:
			return nil
		case s.conn.IsClosed() || ctx.Err() != nil || isPgErr && isOutage(pgErr):
			// The next connection may reach another server. This one leaves the
			// pool at once, since closing it takes long where nothing answers.
			_ = conn.Hijack().Close(ctx)
			return s.outageError(err)
		case !isPgErr || !isSerializationFailure(pgErr):
			return err
		case attempt == maxAttempts:
			return unavailable(err)
		}
	}
}

func (s *session) outageError(cause error) error {
	if s.ctx.Err() != nil { // the driver's error would read as if the caller had given up
		cause = fmt.Errorf("no answer in %v", s.timeout)
	}
	return unavailable(cause)
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// isOutage covers a broken connection, a lack of resources, a start or
// shutdown, a failure of the server's system, and a server that is now a standby.
func isOutage(pgErr *pgconn.PgError) bool {
	return slices.ContainsFunc([]string{"08", "53", "57", "58", "25006", "25P03", "55P03"}, func(class string) bool {
		return strings.HasPrefix(pgErr.Code, class)
	})
}

// isSerializationFailure covers a deadlock and a failure to serialize.
func isSerializationFailure(pgErr *pgconn.PgError) bool {
	return pgErr.Code == "40P01" || pgErr.Code == "40001"
}

func (p *postgres) localAddr(ctx context.Context) (netip.Addr, error) {
	addr := loopback
	err := p.withSession(ctx, func(s *session) error {
		if tcp, ok := s.conn.PgConn().Conn().LocalAddr().(*net.TCPAddr); ok {
			addr = tcp.AddrPort().Addr().Unmap()
		}
		return nil
	})
	return addr, err
}

func socketOf(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// hasInput reports whether the server has sent data on an idle connection, or closed
// it, as it does when it restarts. It costs no round trip.
func hasInput(conn net.Conn) bool {
	socket, ok := socketOf(conn).(syscall.Conn)
	if !ok {
		return true
	}
	quiet := false
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			quiet = err == nil && ready == 0
		})
	}
	return !quiet
}

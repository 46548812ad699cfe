package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"time"
)

// Nothing is left in SQLite's files of a deleted secret, or of a destroyed space's variables. Three things see to it:
//
//   - With secure_delete, SQLite zeroes the cells and pages that it frees.
//   - padded keeps such a value out of the B-tree's own pages.
//   - A scrubber truncates the write-ahead log, which holds earlier versions of the pages.

// erasesMarker, in a statement, says that the log must be truncated if it changes a row.
const erasesMarker = "/* erases */"

// pageSize is SQLite's default, which this package never changes.
const pageSize = 4096

// padded is a column's text, which is stored after a page of spaces. SQLite then keeps it in overflow pages, which
// never move. The start of a row is in a B-tree page. Rebalancing moves that, and can leave a copy in the page's
// unused part, where secure_delete never looks.
type padded struct{ text driver.Valuer }

func (p padded) Value() (driver.Value, error) {
	text, err := p.text.Value()
	return fmt.Sprint(strings.Repeat(" ", pageSize), text), err
}

const (
	// scrubInterval is the least time between truncations, since each blocks all writes while it syncs the disk.
	scrubInterval = time.Second
	// scrubTimeout is how long one waits for readers. A backup may read for minutes.
	scrubTimeout = 20 * time.Millisecond
)

// A scrubber checkpoints and truncates the write-ahead log.
type scrubber struct {
	writer *sql.DB

	mu sync.Mutex
	// due says that the log may hold something erased, and waiting that scrubInterval has yet to pass.
	due, waiting, closed bool
}

// scrub truncates the log before it returns, or else once scrubInterval has passed and no reader is in the way.
func (s *scrubber) scrub() {
	s.mu.Lock()
	if s.waiting || s.closed {
		s.due = true
		s.mu.Unlock()
		return
	}
	s.due, s.waiting = false, true
	s.mu.Unlock()

	if !s.truncate() {
		s.scrub() // which only makes it due again
	}
	time.AfterFunc(scrubInterval, func() {
		s.mu.Lock()
		due := s.due
		s.waiting = false
		s.mu.Unlock()
		if due {
			s.scrub()
		}
	})
}

// close makes a last try, since SQLite deletes the log only if no other process has the database open.
func (s *scrubber) close() {
	s.mu.Lock()
	due := s.due && !s.closed
	s.closed = true
	s.mu.Unlock()
	if due {
		s.truncate()
	}
}

func (s *scrubber) truncate() (done bool) {
	ctx := context.Background()
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return false
	}
	defer conn.Close()
	// This pragma does no I/O, so it cannot fail.
	setTimeout := func(timeout time.Duration) {
		_, _ = conn.ExecContext(ctx, fmt.Sprint("PRAGMA busy_timeout = ", timeout.Milliseconds()))
	}
	setTimeout(scrubTimeout)
	defer setTimeout(busyTimeout)
	var busy, frames, copied int
	err = conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied)
	return err == nil && busy == 0
}

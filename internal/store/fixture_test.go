package store

import (
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

func TestMain(m *testing.M) {
	defer storetest.StopShared()
	m.Run()
}

func newFile(t testing.TB) string { return filepath.Join(t.TempDir(), "spaces.db") }

func newURL(t testing.TB) string { return storetest.Shared(t).NewDatabase(t) }

var databases = []struct {
	name   string
	target func(testing.TB) string
}{{"SQLite", newFile}, {"PostgreSQL", newURL}}

// atBoth runs a test on an empty database of each kind.
func atBoth(t *testing.T, test func(t *testing.T, target string)) {
	t.Parallel()
	for _, each := range databases {
		t.Run(each.name, func(t *testing.T) { test(t, each.target(t)) })
	}
}

// onBoth is atBoth with the database open.
func onBoth(t *testing.T, test func(t *testing.T, s *Store)) {
	atBoth(t, func(t *testing.T, target string) { test(t, openAt(t, target)) })
}

func openAt(t testing.TB, target string) *Store {
	t.Helper()
	s, err := Open(t.Context(), target)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openNew(t testing.TB) *Store { return openAt(t, newFile(t)) }

var must = expecttest.Must

// direct returns a store's database, for SQL of the test's own.
func direct(t *testing.T, s *Store) *sql.DB {
	if file, ok := s.db.(*sqlite); ok {
		return file.writer
	}
	db := stdlib.OpenDB(*s.db.(*postgres).pool.Config().ConnConfig)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func same[T any](t *testing.T, want, got T, err error) {
	t.Helper()
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func fails(t *testing.T, want, got error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// race makes n calls at once, and returns how many succeed. The others must fail with lost.
func race(t *testing.T, n int, lost error, try func(i int) error) (won int) {
	t.Helper()
	var group sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		group.Go(func() { errs[i] = try(i) })
	}
	group.Wait()
	for _, err := range errs {
		if err == nil {
			won++
		} else {
			fails(t, lost, err)
		}
	}
	return won
}

package store

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pressly/goose/v3"

	"github.com/agent-spaces/spaces/protocol"
)

func suspended(t *testing.T, s *Store, spaceID string) Run {
	t.Helper()
	run := newRun(spaceID)
	must(t, s.StartRun(t.Context(), run))
	must(t, suspend(t, s, run))
	return run
}

func suspend(t *testing.T, s *Store, run Run) error {
	run.PendingApproval = &protocol.PendingApproval{OperationID: "op", OperationType: protocol.OpShell}
	return s.SuspendRun(t.Context(), run.Run, protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpShell, ID: "op", Command: "true"}},
	})
}

func TestOnlyItsOwnerEndsAWaitInFlight(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, other, inFlight := t.Context(), suspended(t, s, "spc_a"), newRun("spc_a")
		must(t, s.StartRun(ctx, inFlight))
		inFlight.PendingApproval = &protocol.PendingApproval{OperationID: "call"}
		must(t, s.SuspendRun(ctx, inFlight.Run, protocol.Message{}, eventOf("call")))
		must(t, s.CancelWaitingRuns(ctx, "spc_a", Now()))
		waiting, err := s.RunsWaitingInFlight(ctx)
		same(t, []string{inFlight.ID}, idsOf(waiting), err)
		waiting, _, err = s.AwaitingRuns(ctx, "k", false, 10, 0)
		same(t, []string{inFlight.ID}, idsOf(waiting), err)
		same(t, inFlight.PendingApproval, waiting[0].PendingApproval, nil)
		waiting, _, err = s.AwaitingRuns(ctx, "another", false, 10, 0)
		same(t, nil, idsOf(waiting), err)
		cancelled, _, err := s.ListRuns(ctx, "spc_a", protocol.RunCancelled, 10, 0)
		same(t, []string{other.ID}, idsOf(cancelled), err)
		must(t, s.CancelWait(ctx, inFlight.ID, "o"))
		running, err := s.RunningRuns(ctx)
		same(t, []string{inFlight.ID}, idsOf(running), err)
	})
}

func TestARewriteEndsAWaitInFlightAndNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, other, inFlight := t.Context(), suspended(t, s, "spc_a"), newRun("spc_a")
		must(t, s.StartRun(ctx, inFlight))
		inFlight.PendingApproval = &protocol.PendingApproval{OperationID: "call"}
		must(t, s.SuspendRun(ctx, inFlight.Run, protocol.Message{}, eventOf("call")))
		inFlight.Status, other.Status = protocol.RunError, protocol.RunError
		must(t, s.RewriteRun(ctx, inFlight.Run, nil))
		same(t, true, errors.Is(s.RewriteRun(ctx, other.Run, nil), ErrNotFound), nil)
		waiting, _, err := s.AwaitingRuns(ctx, "", true, 10, 0)
		same(t, []string{other.ID}, idsOf(waiting), err)
	})
}

func TestWaitEndsOnceAndItsRemainderGoesWithIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		must(t, s.CreateSpace(ctx, Space{ID: "spc_b", CreatedAt: Now()}))
		answered, cancelled, destroyed := suspended(t, s, "spc_a"), suspended(t, s, "spc_a"), suspended(t, s, "spc_b")
		resume := func(run Run) error {
			return s.ResumeRun(ctx, "next", Audit{
				run.SpaceID, protocol.AuditEntry{Timestamp: Now(), RunID: run.ID, OperationID: "op"},
			})
		}
		must(t, s.DestroySpace(ctx, "spc_b", Now()))
		must(t, s.CancelWaitingRun(ctx, cancelled.ID, Now()))
		must(t, resume(answered))
		for _, run := range []Run{answered, cancelled, destroyed} {
			_, err := s.RemainingOperations(ctx, run.ID, "op")
			for _, err := range []error{err, resume(run), s.CancelWaitingRun(ctx, run.ID, Now())} {
				if !errors.Is(err, ErrNotFound) {
					t.Errorf("got %v, want ErrNotFound", err)
				}
			}
		}
		running, err := s.RunningRuns(ctx)
		if len(running) != 1 || running[0].ID != answered.ID || running[0].OwnerID != "next" {
			t.Errorf("running: %+v, %v", running, err)
		}
		if entries, _, err := s.ListAudit(ctx, "spc_a", "", "", 10, 0); len(entries) != 1 {
			t.Errorf("only the answer that counted is audited: %+v, %v", entries, err)
		}
	})
}

// openOld makes a database of an earlier schema version with these rows, and opens it.
func openOld(t *testing.T, target string, version int64, rows string) *Store {
	driver, dialect := "sqlite", goose.DialectSQLite3
	if IsURL(target) {
		driver, dialect = "pgx", goose.DialectPostgres
	}
	old, err := sql.Open(driver, target)
	must(t, err)
	files, err := fs.Sub(migrations, "migrations")
	must(t, err)
	provider, err := goose.NewProvider(dialect, old, files, goose.WithDisableGlobalRegistry(true))
	must(t, err)
	_, err = provider.UpTo(t.Context(), version)
	must(t, err)
	_, err = old.ExecContext(t.Context(), rows)
	must(t, errors.Join(err, old.Close()))
	return openAt(t, target)
}

func TestDatabaseOfSchemaVersion2OpensWithNothingLost(t *testing.T) {
	atBoth(t, func(t *testing.T, target string) {
		rows, err := os.ReadFile("testdata/version2.sql")
		must(t, err)
		s, ctx := openOld(t, target, 2, string(rows)), t.Context()
		record, err := s.GetSpace(ctx, "spc_a")
		must(t, err)
		if record.Name != "old" || record.ImageID != "host" ||
			record.User != protocol.UserAgent || record.Volumes != nil ||
			record.Policy != "permissive" || record.Env["V"] != "1" ||
			!cmp.Equal(record.PolicyOverrides, protocol.PolicyOverrides{}) {
			t.Errorf("got %+v", record)
		}
		if run, err := s.GetRun(ctx, "run_a"); run.Status != protocol.RunCompleted || len(run.Events) != 1 {
			t.Errorf("got %+v, %v", run, err)
		}
		// An empty list allows nothing and a nil one all, so they must not be confused.
		record.PolicyOverrides.Shell = protocol.ShellPolicy{AllowedCommands: []string{}, Enabled: new(false)}
		must(t, s.UpdateSpace(ctx, record))
		got, err := s.GetSpace(ctx, "spc_a")
		must(t, err)
		if diff := cmp.Diff(record, got); diff != "" {
			t.Error(diff)
		}
		suspended(t, s, "spc_a")
	})
}

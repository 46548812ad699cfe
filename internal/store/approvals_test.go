package store

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pressly/goose/v3"

	"github.com/agent-spaces/spaces/protocol"
)

func suspended(t *testing.T, s *Store, spaceID string) Run {
	t.Helper()
	run := newRun(spaceID)
	check(t, s.StartRun(t.Context(), run))
	run.PendingApproval = &protocol.PendingApproval{OperationID: "op", OperationType: protocol.OpShell}
	check(t, s.SuspendRun(t.Context(), run.Run, protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, ID: "op", Command: "true"}}}))
	return run
}

func TestWaitEndsOnceAndItsRemainderGoesWithIt(t *testing.T) {
	s, ctx := openNew(t), t.Context()
	check(t, s.CreateSpace(ctx, Space{ID: "spc_b", CreatedAt: Now()}))
	answered, cancelled, destroyed := suspended(t, s, "spc_a"), suspended(t, s, "spc_a"), suspended(t, s, "spc_b")
	resume := func(run Run) error {
		return s.ResumeRun(ctx, "next", Audit{run.SpaceID, protocol.AuditEntry{Timestamp: Now(), RunID: run.ID, OperationID: "op"}})
	}
	check(t, s.DestroySpace(ctx, "spc_b", Now()))
	check(t, s.CancelWaitingRun(ctx, cancelled.ID, Now()))
	check(t, resume(answered))
	for _, run := range []Run{answered, cancelled, destroyed} {
		_, err := s.Remainder(ctx, run.ID, "op")
		for _, err := range []error{err, resume(run), s.CancelWaitingRun(ctx, run.ID, Now())} {
			if !errors.Is(err, ErrNotFound) {
				t.Errorf("got %v, want ErrNotFound", err)
			}
		}
	}
	if running, err := s.RunningRuns(ctx); len(running) != 1 || running[0].ID != answered.ID || running[0].OwnerID != "next" {
		t.Errorf("running: %+v, %v", running, err)
	}
	if entries, _, err := s.ListAudit(ctx, "spc_a", "", "", 10, 0); len(entries) != 1 {
		t.Errorf("only the answer that counted is audited: %+v, %v", entries, err)
	}
}

func TestDatabaseOfSchemaVersion2OpensWithNothingLost(t *testing.T) {
	path, ctx := filepath.Join(t.TempDir(), "spaces.db"), t.Context()
	old, err := sql.Open("sqlite", path)
	check(t, err)
	files, err := fs.Sub(migrations, "migrations")
	check(t, err)
	provider, err := goose.NewProvider(goose.DialectSQLite3, old, files, goose.WithDisableGlobalRegistry(true))
	check(t, err)
	_, err = provider.UpTo(ctx, 2)
	check(t, err)
	rows, err := os.ReadFile("testdata/version2.sql")
	check(t, err)
	_, err = old.ExecContext(ctx, string(rows))
	check(t, errors.Join(err, old.Close()))

	s := openAt(t, path)
	record, err := s.GetSpace(ctx, "spc_a")
	check(t, err)
	if record.Name != "old" || record.ImageID != "host" || record.User != protocol.UserAgent || record.Volumes != nil ||
		record.Policy != "permissive" || record.Env["V"] != "1" || !cmp.Equal(record.PolicyOverrides, protocol.PolicyOverrides{}) {
		t.Errorf("got %+v", record)
	}
	if run, err := s.GetRun(ctx, "run_a"); run.Status != protocol.RunCompleted || len(run.Events) != 1 {
		t.Errorf("got %+v, %v", run, err)
	}
	// An empty list allows nothing and a nil one all, so they must not be confused.
	record.PolicyOverrides.Shell = protocol.ShellPolicy{AllowedCommands: []string{}, Enabled: new(false)}
	check(t, s.UpdateSpace(ctx, record))
	got, err := s.GetSpace(ctx, "spc_a")
	check(t, err)
	if diff := cmp.Diff(record, got); diff != "" {
		t.Error(diff)
	}
	suspended(t, s, "spc_a")
}

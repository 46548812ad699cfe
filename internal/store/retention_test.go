package store

import (
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func pruneAll(t *testing.T, s *Store, before time.Time) {
	t.Helper()
	for found := true; found; {
		var err error
		found, err = s.PruneHistory(t.Context(), before)
		must(t, err)
	}
	ids, err := s.SpacesToPrune(t.Context(), before, 0)
	must(t, err)
	must(t, s.PruneSpaces(t.Context(), ids))
}

// record adds a run that has ended and an audit entry.
func record(t *testing.T, s *Store, at time.Time) {
	t.Helper()
	run := newRun(NewID("spc_"))
	must(t, s.StartRun(t.Context(), run))
	must(t, s.FinishRun(t.Context(), run.ID, protocol.RunCompleted, at, eventOf("op")))
	must(t, s.AppendAudit(t.Context(), []Audit{{run.SpaceID, protocol.AuditEntry{Timestamp: at}}}))
}

func TestPruningTakesOnlyWhatEndedBeforeItsTime(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, old := t.Context(), Now().Add(-time.Hour)
		for i := range pruneBatch + 2 {
			record(t, s, old.Add(time.Duration(i)*time.Microsecond))
		}
		record(t, s, Now())
		running, waiting := newRun("spc_live"), newRun("spc_live")
		running.StartedAt, waiting.StartedAt = old, old
		must(t, s.StartRun(ctx, running))
		must(t, s.StartRun(ctx, waiting))
		must(t, suspend(t, s, waiting))
		for _, id := range []string{"spc_live", "spc_old", "spc_leased", "spc_recent"} {
			must(t, s.CreateSpace(ctx, Space{ID: id, CreatedAt: old}))
		}
		must(t, s.CreateLease(ctx, Lease{SpaceID: "spc_leased"}))
		for id, at := range map[string]time.Time{"spc_old": old, "spc_leased": old, "spc_recent": Now()} {
			must(t, s.DestroySpace(ctx, id, at))
		}
		for id, status := range map[string]protocol.TaskStatus{
			"running": protocol.TaskRunning, "interrupted": protocol.TaskInterrupted, "failed": protocol.TaskFailed,
			"verified": protocol.TaskVerified, "just ended": protocol.TaskRunning,
			"just cancelled": protocol.TaskInterrupted,
		} {
			must(t, s.CreateTask(ctx, Task{ID: id, Status: status, CreatedAt: old}))
		}
		must(t, s.SaveTask(ctx, Task{ID: "just ended", Status: protocol.TaskRan}, []protocol.TaskEvent{{}}))
		must(t, s.CancelTask(ctx, "just cancelled"))

		left := func() (counts [7]int) {
			for i, table := range []string{
				"runs", "run_events", "waiting_runs", "audit_entries", "spaces", "tasks", "task_events",
			} {
				must(t, direct(t, s).QueryRow("SELECT COUNT(*) FROM "+table).Scan(&counts[i]))
			}
			return counts
		}
		pruneAll(t, s, old.Add(time.Minute))
		same(t, [7]int{3, 1, 1, 1, 3, 4, 1}, left(), nil)
		pruneAll(t, s, Now().Add(time.Minute))
		same(t, [7]int{2, 0, 1, 0, 2, 2, 0}, left(), nil)
	})
}

func TestAPrunedDatabaseStopsGrowing(t *testing.T) {
	t.Parallel()
	s := openNew(t)
	var pages [6]int
	for round := range pages {
		for range 100 {
			record(t, s, Now())
		}
		pruneAll(t, s, Now().Add(time.Minute))
		must(t, direct(t, s).QueryRow("PRAGMA page_count").Scan(&pages[round]))
	}
	if pages[5] > pages[0]+4 { // random ids fill the pages of an index unevenly
		t.Errorf("its pages after each round: %v", pages)
	}
}

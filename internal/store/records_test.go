package store

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func idsOf(runs []Run) (ids []string) {
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestAnyBytesAreKeptAsTextAndMatchOnlyThemselves(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		for _, text := range []string{
			"a", "a\x00", "a\x00b", "a\xff", "a\xed\xa0\x80", "a\xef\xbf",
			"a\ufffd", "a" + marker, "a" + marker + "00", `a\u0000'`,
		} {
			_, err := s.GetSpace(ctx, text)
			fails(t, ErrNotFound, err)
			space := Space{
				ID: text, Name: text, Description: text,
				Env: map[string]string{"K": "\x00" + marker + "41"}, CreatedAt: Now(),
			}
			must(t, s.CreateSpace(ctx, space))
			gotSpace, err := s.GetSpace(ctx, text)
			same(t, space, gotSpace, err)

			run := newRun(text)
			run.InputID, run.Status, run.CompletedAt = text, protocol.RunCompleted, new(Now())
			run.Events = []protocol.Event{{Type: "message", Timestamp: Now(), OperationID: "\x00" + marker}}
			event, err := json.Marshal(run.Events[0])
			must(t, err)
			must(t, s.StartRun(ctx, run))
			must(t, s.FinishRun(ctx, run.ID, run.Status, *run.CompletedAt, event))
			runs, _, err := s.ListRuns(ctx, text, "", 10, 0)
			must(t, err)
			run.EventBytes = runs[0].EventBytes // PostgreSQL's form of some text is longer
			same(t, []Run{run}, runs, err)

			request := Request{IdempotencyKey: text, Status: 200, Body: text}
			_, claimed, err := s.ClaimRequest(ctx, request, Now())
			same(t, true, claimed, err)
			must(t, s.UpdateRequest(ctx, request))
			holder, _, err := s.ClaimRequest(ctx, request, Now())
			same(t, request, holder, err)
		}
	})
}

func TestRewritingARunSettlesItOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, run := t.Context(), newRun("spc_a")
		fails(t, ErrNotFound, s.RewriteRun(ctx, run.Run, nil))
		must(t, s.StartRun(ctx, run))
		must(t, s.AppendEvent(ctx, run.ID, eventOf("one")))
		run.Status, run.CompletedAt = protocol.RunCompleted, new(Now())
		must(t, s.RewriteRun(ctx, run.Run, []json.RawMessage{eventOf("one"), eventOf("two")}))
		fails(t, ErrNotFound, s.RewriteRun(ctx, run.Run, nil))
		fails(t, ErrNotFound, s.AppendEvent(ctx, run.ID, eventOf("late")))
		got, err := s.GetRun(ctx, run.ID)
		if got.Status != run.Status || !got.CompletedAt.Equal(*run.CompletedAt) ||
			len(got.Events) != 2 || got.Events[1].OperationID != "two" {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestATransactionThatFailsLateLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, run := t.Context(), newRun("spc_a")
		must(t, s.StartRun(ctx, run))
		err := s.transact(ctx, func(exec executor) error {
			must(t, exec("FinishRun", run.ID, "completed", 1))
			return exec("AppendEvent", "no such run", "{}")
		})
		if err == nil {
			t.Error("an event of no run was kept")
		}
		running, err := s.RunningRuns(ctx)
		same(t, []string{run.ID}, idsOf(running), err)
	})
}

func TestSpacesAreListedNewestFirstHoweverMany(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, at := t.Context(), Now()
		var ids []string
		for i := range spacesPerQuery + 4 {
			ids = slices.Insert(ids, 0, NewID("spc_"))
			must(t,
				s.CreateSpace(ctx, Space{ID: ids[0], KeyID: "k", CreatedAt: at.Add(time.Duration(i/7) * time.Second)}))
		}
		must(t, s.DestroySpace(ctx, ids[0], at))
		for filter, want := range map[SpaceFilter][]string{
			{AllKeys: true}: ids[1:], {KeyID: "k"}: ids[1:], {KeyID: "other"}: nil,
			{AllKeys: true, Destroyed: true}: ids[:1], {KeyID: "k", Destroyed: true}: ids[:1],
		} {
			var got []string
			err := s.EachSpace(ctx, filter, func(space Space) bool { got = append(got, space.ID); return true })
			same(t, want, got, err)
		}
		visits := 0
		must(t,
			s.EachSpace(ctx, SpaceFilter{AllKeys: true}, func(Space) bool { visits++; return visits < spacesPerQuery }))
		same(t, spacesPerQuery, visits, nil)

		kernels := []Kernel{{Context: "\x00", Language: "python"}}
		must(t, s.SetKernels(ctx, ids[0], kernels))
		must(t, s.SetKernels(ctx, ids[1], kernels))
		bySpace, err := s.Kernels(ctx)
		same(t, map[string][]Kernel{ids[1]: kernels}, bySpace, err)
	})
}

func TestAuditLogIsPagedFilteredAndTrimmed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, at := t.Context(), Now()
		var entries []protocol.AuditEntry
		for i, outcome := range []protocol.Outcome{"a", "b", "a", "a"} {
			entries = append(entries, protocol.AuditEntry{
				Timestamp: at.Add(-time.Duration(i) * time.Second), Kind: "k", Outcome: outcome,
			})
			must(t, s.AppendAudit(ctx, []Audit{{"spc_a", entries[i]}, {"spc_b", entries[i]}}))
		}
		page, more, err := s.ListAudit(ctx, "spc_a", "k", "a", 1, 1)
		same(t, entries[2:3], page, err)
		same(t, true, more, nil)
		must(t, s.TrimAudit(ctx, "spc_a", "k", "a", 2))
		page, _, err = s.ListAudit(ctx, "spc_a", "", "", 10, 0)
		same(t, entries[:3], page, err)
		page, _, err = s.ListAudit(ctx, "spc_a", "", "", 10, math.MaxInt)
		same(t, 0, len(page), err)
	})
}

func TestOnlyItsOwnerSavesATask(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		task := Task{
			ID: "tsk_a", KeyID: "k", OwnerID: "o", Status: protocol.TaskRunning, Checkpoint: "{}", CreatedAt: Now(),
		}
		events := []protocol.TaskEvent{{Type: "one"}, {Type: "two"}}
		must(t, s.CreateTask(ctx, task))
		must(t, s.SaveTask(ctx, task, events))
		must(t, s.InterruptOrphanedTasks(ctx, func(string) bool { return false }))
		must(t, s.ClaimTask(ctx, task.ID, "next", ""))
		fails(t, ErrNotFound, s.SaveTask(ctx, task, events))
		must(t, s.CancelTask(ctx, task.ID))

		task.OwnerID, task.Status = "next", protocol.TaskCancelled
		got, err := s.GetTask(ctx, task.ID)
		same(t, task, got, err)
		status, err := s.TaskStatus(ctx, task.ID)
		same(t, task.Status, status, err)
		for key, want := range map[string][]Task{"": {task}, "k": {task}, "other": nil} {
			page, _, err := s.ListTasks(ctx, key, task.Status, 10, 0)
			same(t, want, page, err)
		}
		for skip, want := range map[int][]protocol.TaskEvent{0: events, 1: events[1:], math.MaxInt: {}} {
			got, err := s.TaskEvents(ctx, task.ID, skip)
			same(t, want, got, err)
		}
	})
}

func TestASnapshotHoldsItsNameUntilItIsUnnamed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		first := Snapshot{
			ID: "snp_a", KeyID: "k", Name: "n", ImageID: "i", Size: 1 << 40, CreatedAt: Now(),
			Login: Login{User: protocol.UserRoot, Sudo: true, Home: "/h", Workdir: "/w"},
		}
		second := Snapshot{ID: "snp_b", KeyID: "k", Name: "n", ImageID: "i", CreatedAt: Now()}
		must(t, s.CreateSnapshot(ctx, first, 1))
		fails(t, ErrExists, s.CreateSnapshot(ctx, second, 1))
		got, err := s.NamedSnapshot(ctx, "k", "n")
		same(t, first, got, err)
		must(t, s.UnnameSnapshot(ctx, first.ID, "o"))
		must(t, s.CreateSnapshot(ctx, second, 1))
		named, err := s.Snapshots(ctx)
		same(t, []Snapshot{second}, named, err)
		must(t, s.DeleteSnapshot(ctx, first.ID))
		left, err := s.SnapshotsOfImage(ctx, "i")
		same(t, []Snapshot{second}, left, err)
	})
}

func TestANewPreviewClearsExpiredOnes(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, want := t.Context(), Preview{SpaceID: "spc_a", Port: 65535, ExpiresAt: Now().Add(time.Hour)}
		must(t, s.CreatePreview(ctx, "old", Preview{ExpiresAt: Now()}))
		must(t, s.CreatePreview(ctx, "new", want))
		_, err := s.GetPreview(ctx, "old")
		fails(t, ErrNotFound, err)
		got, err := s.GetPreview(ctx, "new")
		same(t, want, got, err)
	})
}

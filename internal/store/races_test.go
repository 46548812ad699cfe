package store

import (
	"encoding/json"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func eventOf(operationID string) json.RawMessage {
	text, _ := json.Marshal(protocol.Event{Type: "message", Timestamp: Now(), OperationID: operationID})
	return text
}

func TestEventsAddedAtOnceAreAllKeptAndNoneFollowsTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, run := t.Context(), newRun("spc_a")
		must(t, s.StartRun(ctx, run))
		kept := race(t, 48, ErrNotFound, func(i int) error {
			if i == 24 {
				return s.FinishRun(ctx, run.ID, protocol.RunCompleted, Now(), eventOf("last"))
			}
			return s.AppendEvent(ctx, run.ID, eventOf("op"))
		})
		if got, err := s.GetRun(ctx, run.ID); len(got.Events) != kept || got.Events[kept-1].OperationID != "last" {
			t.Errorf("got %+v, %v; want %d events", got.Events, err, kept)
		}
	})
}

func TestNoRunIsLeftWaitingInADestroyedSpace(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		for range 20 {
			id, at := NewID("spc_"), Now()
			must(t, s.CreateSpace(ctx, Space{ID: id, CreatedAt: at}))
			runs := []Run{newRun(id), newRun(id), newRun(id)}
			for _, run := range runs {
				must(t, s.StartRun(ctx, run))
			}
			race(t, 3, nil, func(i int) error {
				if i == 2 {
					return s.DestroySpace(ctx, id, at)
				}
				return suspend(t, s, runs[i])
			})
			must(t, suspend(t, s, runs[2]))
			for _, run := range runs {
				got, err := s.GetRun(ctx, run.ID)
				if got.Status != protocol.RunCancelled || !got.CompletedAt.Equal(at) {
					t.Fatalf("got %+v, %v", got, err)
				}
			}
		}
	})
}

func TestOfRivalsOneWins(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, waiting, running := t.Context(), suspended(t, s, "spc_a"), newRun("spc_a")
		must(t, s.StartRun(ctx, running))
		must(t, s.CreateTask(ctx, Task{ID: "tsk", Status: protocol.TaskInterrupted}))
		must(t, s.CreatePass(ctx, "code", Pass{ExpiresAt: Now().Add(time.Hour)}))
		claim := func(at time.Time) func(int) error {
			return func(int) error {
				_, claimed, err := s.ClaimRequest(ctx, Request{IdempotencyKey: at.Format("15:04:05.000000")}, at)
				if err == nil && !claimed {
					return ErrNotFound
				}
				return err
			}
		}
		now := Now()
		for _, contest := range []struct {
			name string
			try  func(int) error
		}{
			{"answer or cancel", func(i int) error {
				if i%2 == 0 {
					return s.CancelWaitingRun(ctx, waiting.ID, now)
				}
				return s.ResumeRun(ctx, "next", Audit{
					"spc_a", protocol.AuditEntry{Timestamp: now, RunID: waiting.ID, OperationID: "op"},
				})
			}},
			{"end or suspend", func(i int) error {
				if i%2 == 0 {
					return suspend(t, s, running)
				}
				return s.FinishRun(ctx, running.ID, protocol.RunError, now, eventOf("last"))
			}},
			{"claim a task", func(int) error { return s.ClaimTask(ctx, "tsk", "o", "") }},
			{"take a pass", func(int) error { _, err := s.TakePass(ctx, "code"); return err }},
			{"claim a new key", claim(now)},
			{"claim an expired key", claim(now.Add(RequestRetention))},
		} {
			if won := race(t, 8, ErrNotFound, contest.try); won != 1 {
				t.Errorf("%s: %d won", contest.name, won)
			}
		}
	})
}

func TestSnapshotsMadeAtOnceKeepToTheLimit(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		for _, key := range []string{"a", "b", "c"} {
			made := race(t, 16, ErrTooMany, func(i int) error {
				return s.CreateSnapshot(t.Context(), Snapshot{ID: NewID("snp_"), KeyID: key, Name: strconv.Itoa(i)}, 3)
			})
			if count, err := s.CountSnapshots(t.Context(), key); made != 3 || count != 3 {
				t.Errorf("%d were made and %d are kept, %v", made, count, err)
			}
		}
	})
}

func TestPruningSparesAKeyThatIsBeingClaimedAnew(t *testing.T) {
	t.Parallel()
	s, ctx, now := openAt(t, newURL(t)), t.Context(), Now()
	_, _, err := s.ClaimRequest(ctx, Request{IdempotencyKey: "old"}, now.Add(-2*RequestRetention))
	must(t, err)
	must(t, s.transact(ctx, func(exec executor) error {
		must(t, exec("ClaimRequest", "", "old", "", "new owner", now.UnixMicro(), now.UnixMicro()))
		_, _, err := s.ClaimRequest(ctx, Request{IdempotencyKey: "other"}, now)
		return err
	}))
	holder, _, err := s.ClaimRequest(ctx, Request{IdempotencyKey: "old"}, now)
	same(t, "new owner", holder.OwnerID, err)
}

func TestBothSidesOfADeadlockSucceed(t *testing.T) {
	t.Parallel()
	s, ctx, ids := openAt(t, newURL(t)+"&deadlock_timeout=20ms"), t.Context(), []string{"spc_a", "spc_b"}
	var holding sync.WaitGroup
	for _, id := range ids {
		must(t, s.CreateSpace(ctx, Space{ID: id}))
		holding.Add(1)
	}
	race(t, 2, nil, func(i int) error {
		meet := sync.OnceFunc(func() { holding.Done(); holding.Wait() })
		return s.transact(ctx, func(exec executor) error {
			err := exec("SetKernels", ids[i], "[]")
			meet()
			if err != nil {
				return err
			}
			return exec("SetKernels", ids[1-i], "[]")
		})
	})
}

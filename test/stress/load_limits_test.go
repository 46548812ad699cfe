package stress

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// A siege is many runs sent at once, of which none ends unless it is made to.
// So a request that the server queued would never be answered.
type siege struct {
	runs     sync.WaitGroup
	admitted []string
	refusals []string
}

func besiege(t *testing.T, c *client.Client, spaceID string, count int) *siege {
	t.Helper()
	s, outcomes := new(siege), make(chan any, 2*count)
	for range count {
		s.runs.Go(func() {
			_, err := c.StreamRun(t.Context(), spaceID, shellMessage("sleep 600"),
				client.Observer{Started: func(id string) error {
					outcomes <- id
					return nil
				}})
			outcomes <- err
		})
	}
	for range count {
		if outcome := <-outcomes; outcome == nil {
			t.Fatal("a run ended by itself")
		} else if id, started := outcome.(string); started {
			s.admitted = append(s.admitted, id)
		} else {
			s.refusals = append(s.refusals, refusalOf(t, outcome.(error), protocol.CodeAtCapacity))
		}
	}
	return s
}

func refusalOf(t *testing.T, err error, code protocol.Code) string {
	t.Helper()
	if protocol.CodeOf(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	return err.Error()
}

// createAll makes spaces until it is refused, which it must be for a reason that names flag.
func createAll(t *testing.T, c *client.Client, want int, flag string) (ids []string) {
	t.Helper()
	for {
		made, err := c.CreateSpace(t.Context(), protocol.SpaceOptions{})
		if err == nil && len(ids) < want {
			ids = append(ids, made.ID)
		} else if refusal := refusalOf(t, err, protocol.CodeAtCapacity); len(ids) != want ||
			!strings.Contains(refusal, flag) {
			t.Fatalf("after %d spaces, not %d: %s", len(ids), want, refusal)
		} else {
			return ids
		}
	}
}

func TestLoadPastCapacityIsRefusedAtOnceAndAGreedyKeyStarvesNoOther(t *testing.T) {
	server, ctx := serveNative(t, "--max-spaces=10", "--max-requests=10", "--pool-size=0"), t.Context()
	before := takeCensus(t, server)
	greedy := ordinaryClient(t, server, client.Options{RetryFor: -1})
	spaces := createAll(t, greedy, 10, "--max-spaces") // a lone key may have it all
	if err := errors.Join(greedy.DestroySpace(ctx, spaces[8]), greedy.DestroySpace(ctx, spaces[9])); err != nil {
		t.Fatal(err)
	}
	modest := ordinaryClient(t, server, client.Options{RetryFor: -1})
	spaces = append(spaces[:8], createAll(t, greedy, 1, "--key-share")...)

	flood := besiege(t, greedy, spaces[0], loadClients)
	if len(flood.admitted) != 9 || !strings.Contains(flood.refusals[0], "--key-share") {
		t.Fatalf("%d runs began, and the others were told %q", len(flood.admitted), flood.refusals)
	}
	run, err := modest.RunOnce(ctx, protocol.OneShot{Message: shellMessage("true")})
	if err != nil || !run.Succeeded() {
		t.Errorf("the other key got %+v, %v", run, err)
	}
	rest := besiege(t, server.Client(), spaces[1], loadClients)
	if len(rest.admitted) != 1 || !strings.Contains(rest.refusals[0], "--max-requests") {
		t.Fatalf("%d of an admin's runs began, and the others were told %q", len(rest.admitted), rest.refusals)
	}

	if run, err := greedy.CancelRun(ctx, spaces[0], flood.admitted[0]); err != nil ||
		run.Status != protocol.RunCancelled {
		t.Errorf("a cancel on the full server got %+v, %v", run, err)
	}
	for _, id := range spaces {
		if err := greedy.DestroySpace(ctx, id); err != nil {
			t.Fatal(err)
		}
	}
	flood.runs.Wait()
	rest.runs.Wait()
	awaitCensus(t, server, before)
}

func TestLoadOverAKeysRateIsRefusedAndOldHistoryGoes(t *testing.T) {
	server, ctx := serveNative(t, "--key-rate=1", "--retention=1ms", "--pool-size=0"), t.Context()
	greedy, admin := ordinaryClient(t, server, client.Options{RetryFor: -1}), server.Client()
	made, err := greedy.CreateSpace(ctx, protocol.SpaceOptions{})
	if err != nil {
		t.Fatal(err)
	}
	running := besiege(t, admin, made.ID, 1)
	ended, err := admin.Run(ctx, made.ID, shellMessage("true"))
	for i := 0; err == nil && i < 1000; i++ {
		_, err = greedy.GetSpace(ctx, made.ID)
	}
	if refusal := refusalOf(t, err, protocol.CodeRateLimited); !strings.Contains(refusal, "--key-rate") {
		t.Error(refusal)
	}
	if _, err := ordinaryClient(t, server, client.Options{RetryFor: -1}).ListTools(ctx); err != nil {
		t.Errorf("another key got %v", err)
	}

	awaitGone := func(code protocol.Code, get func() error) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); get() == nil && time.Now().Before(deadline); {
			time.Sleep(20 * time.Millisecond)
		}
		refusalOf(t, get(), code)
	}
	awaitGone(protocol.CodeRunNotFound, func() error { _, err := admin.GetRun(ctx, made.ID, ended.ID); return err })
	if run, err := admin.GetRun(ctx, made.ID, running.admitted[0]); err != nil || run.Status != protocol.RunRunning {
		t.Errorf("the older run that has not ended reads %+v, %v", run, err)
	}
	if err := greedy.DestroySpace(ctx, made.ID); err != nil {
		t.Fatal(err)
	}
	running.runs.Wait()
	awaitGone(protocol.CodeSpaceNotFound, func() error { _, err := admin.GetSpace(ctx, made.ID); return err })
}

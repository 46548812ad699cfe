package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/protocol"
)

func TestDatabaseFilesArePrivateAndHoldNoSecret(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%20 name")
	must(t, os.Mkdir(dir, 0o700))
	s := openAt(t, filepath.Join(dir, "spaces.db"))
	_, secret, err := s.CreateKey(t.Context(), "recognisable", false)
	must(t, err)
	entries, err := os.ReadDir(dir)
	must(t, err)
	var stored []byte
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		stored = append(stored, content...)
	}
	if !bytes.Contains(stored, []byte("recognisable")) || bytes.Contains(stored, []byte(secret)) {
		t.Error("the files must hold the key's name and not its secret")
	}
}

func TestManyCanOpenANewDatabaseAtOnce(t *testing.T) {
	atBoth(t, func(t *testing.T, target string) {
		var group sync.WaitGroup
		for range 16 {
			group.Go(func() {
				s, err := Open(t.Context(), target)
				if err == nil {
					_, _, err = s.CreateKey(t.Context(), NewID("name "), false)
					err = errors.Join(err, s.Close())
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if keys, err := openAt(t, target).ListKeys(t.Context()); len(keys) != 16 {
			t.Errorf("got %d keys and %v, want 16", len(keys), err)
		}
	})
}

func TestDatabaseOfANewerReleaseIsRefused(t *testing.T) {
	atBoth(t, func(t *testing.T, target string) {
		_, err := direct(t, openAt(t, target)).Exec(
			"INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, TRUE)")
		must(t, err)
		if _, err := Open(t.Context(), target); err == nil || !strings.Contains(err.Error(), "upgrade spaces") {
			t.Errorf("got %v, want advice to upgrade", err)
		}
	})
}

func TestFileThatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "notes"), strings.Repeat("my notes\n", 100)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want an error that names the file", err)
	}
	if after, _ := os.ReadFile(path); string(after) != text {
		t.Error("the file was changed")
	}
}

func TestPingFailsOnceClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		must(t, s.Ping(t.Context()))
		must(t, s.Close())
		if err := s.Ping(t.Context()); err == nil || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want a failure that is no outage", err)
		}
	})
}

func TestRevokedKeyStopsWorkingAndFreesItsName(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		key, secret, err := s.CreateKey(ctx, "ci", true)
		must(t, err)
		if got, err := s.Authenticate(ctx, secret); err != nil || got != key {
			t.Fatalf("got %+v, %v, want %+v", got, err, key)
		}
		if got, err := s.LiveKey(ctx, key.ID); err != nil || got != key {
			t.Fatalf("got %+v, %v, want %+v", got, err, key)
		}
		for _, name := range []string{"ci", "", " ", "a\x1b[0m", key.ID} {
			if _, _, err := s.CreateKey(ctx, name, false); !errors.As(err, new(*protocol.Error)) {
				t.Errorf("name %q: got %v, want a refusal", name, err)
			}
		}
		if revoked, err := s.RevokeKey(ctx, "ci"); err != nil || revoked.ID != key.ID || revoked.RevokedAt == nil {
			t.Fatalf("got %+v, %v", revoked, err)
		}
		for _, refused := range []string{secret, "", key.ID} {
			if _, err := s.Authenticate(ctx, refused); !errors.Is(err, ErrNotFound) {
				t.Errorf("secret %q: got %v", refused, err)
			}
		}
		if _, err := s.RevokeKey(ctx, "ci"); !errors.Is(err, ErrNotFound) {
			t.Errorf("revoking a name that no live key has: %v", err)
		}
		second, _, err := s.CreateKey(ctx, "ci", false)
		must(t, err)
		if revoked, err := s.RevokeKey(ctx, second.ID); err != nil || revoked.Admin || revoked.RevokedAt == nil {
			t.Errorf("got %+v, %v", revoked, err)
		}
	})
}

func TestSpaceReadsBackWholeAndLosesItsEnvironmentWhenDestroyed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		want := Space{
			ID: "spc_a", KeyID: "k", Name: "表", Description: "d",
			Policy: "standard", Image: "host", Limits: protocol.DefaultLimits(),
			ImageID: "sha256:1", Login: Login{User: protocol.UserRoot, Sudo: true, Home: "/h", Workdir: "/w"},
			Volumes: []protocol.Volume{{Name: "v", Path: "/v", ReadOnly: true}},
			Env:     map[string]string{"TOKEN": "t"}, Metadata: map[string]any{"n": json.Number("9007199254740993")},
			CreatedAt: Now(), ExpiresAt: new(Now().Add(time.Hour)),
		}
		readsBack := func() {
			t.Helper()
			got, err := s.GetSpace(ctx, want.ID)
			must(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		}
		must(t, s.CreateSpace(ctx, want))
		readsBack()
		want.Name, want.Limits.CPUs, want.ExpiresAt = "renamed", 0.5, nil
		must(t, s.UpdateSpace(ctx, want))
		readsBack()
		want.DestroyedAt, want.Env = new(Now()), map[string]string{}
		must(t, s.DestroySpace(ctx, want.ID, *want.DestroyedAt))
		must(t, s.DestroySpace(ctx, want.ID, Now().Add(time.Hour)))
		readsBack()
		if err := s.UpdateSpace(ctx, want); !errors.Is(err, ErrNotFound) {
			t.Errorf("updating a destroyed space: %v", err)
		}
	})
}

func newRun(spaceID string) Run {
	return Run{KeyID: "k", OwnerID: "o", Run: protocol.Run{
		ID: NewID("run_"), SpaceID: spaceID, Status: protocol.RunRunning,
		ProtocolVersion: protocol.Version, StartedAt: Now(),
	}}
}

func TestRunKeepsItsEventsInOrderAndEndsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, want := t.Context(), newRun("spc_a")
		var encoded []json.RawMessage
		for _, text := range []string{"a\x00b", "日", "<c>"} {
			event := protocol.Event{Type: "shell", Timestamp: Now(), Command: "x", Stdout: text}
			data, err := json.Marshal(event)
			must(t, err)
			want.Events, encoded = append(want.Events, event), append(encoded, data)
			want.EventBytes += int64(len(data))
		}
		must(t, s.StartRun(ctx, want))
		must(t, s.AppendEvent(ctx, want.ID, encoded[0]))
		if running, err := s.RunningRuns(ctx); len(running) != 1 || running[0].OwnerID != "o" {
			t.Errorf("running: %+v, %v", running, err)
		}
		want.Status, want.CompletedAt = protocol.RunCancelled, new(Now())
		must(t, s.FinishRun(ctx, want.ID, want.Status, *want.CompletedAt, encoded[1:]...))
		if err := s.FinishRun(ctx, want.ID, protocol.RunError, Now(), encoded[0]); !errors.Is(err, ErrNotFound) {
			t.Errorf("ending it again: %v", err)
		}
		got, err := s.GetRun(ctx, want.ID)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

// A statement that scans a growing table, or sorts it, slows as history grows.
func TestNoStatementScansOrSortsHistory(t *testing.T) {
	s := openNew(t)
	texts, err := queries(false)
	must(t, err)
	planned := 0
	for name, text := range texts {
		growing := []string{" runs", " run_events", " spaces", " waiting_runs", " audit_entries"}
		// These go through the leases, which do not grow with history.
		if strings.Contains(text, "FROM leases JOIN") ||
			!slices.ContainsFunc(growing, func(table string) bool { return strings.Contains(text, table) }) {
			continue
		}
		rows, err := direct(t, s).Query("EXPLAIN QUERY PLAN "+text, make([]any, 32)...)
		must(t, err)
		for rows.Next() {
			var step string
			must(t, rows.Scan(new(int), new(int), new(int), &step))
			planned++
			onlyLive := strings.HasSuffix(name, "OfLiveSpaces") && strings.Contains(step, "USING INDEX")
			if strings.HasPrefix(step, "SCAN") && !onlyLive || strings.Contains(step, "TEMP B-TREE") {
				t.Errorf("%s: %s", name, step)
			}
			if name == "ListRunsNotCompleted" && strings.Contains(step, " runs ") &&
				!strings.Contains(step, "runs_not_completed") {
				t.Errorf("%s passes over the completed runs: %s", name, step)
			}
		}
		must(t, errors.Join(rows.Err(), rows.Close()))
	}
	if planned == 0 {
		t.Error("no statement was examined")
	}
}

func BenchmarkRecordingARun(b *testing.B) {
	for _, each := range databases {
		b.Run(each.name, func(b *testing.B) {
			s, event := openAt(b, each.target(b)), json.RawMessage(`{"type":"shell","success":true,"stdout":"1\n"}`)
			for b.Loop() {
				run := newRun(NewID("spc_"))
				must(b, s.StartRun(b.Context(), run))
				must(b, s.FinishRun(b.Context(), run.ID, protocol.RunCompleted, Now(), event))
			}
		})
	}
}

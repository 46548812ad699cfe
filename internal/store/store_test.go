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

func openAt(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func openNew(t testing.TB) *Store { return openAt(t, filepath.Join(t.TempDir(), "spaces.db")) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDatabaseFilesArePrivateAndHoldNoSecret(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%20 name")
	check(t, os.Mkdir(dir, 0o700))
	s := openAt(t, filepath.Join(dir, "spaces.db"))
	_, secret, err := s.CreateKey(t.Context(), "recognisable", false)
	check(t, err)
	entries, err := os.ReadDir(dir)
	check(t, err)
	var stored []byte
	for _, entry := range entries {
		info, err := entry.Info()
		check(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		stored = append(stored, content...)
	}
	if !bytes.Contains(stored, []byte("recognisable")) || bytes.Contains(stored, []byte(secret)) {
		t.Error("the files must hold the key's name and not its secret")
	}
}

func TestManyCanOpenANewDatabaseAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spaces.db")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			s, err := Open(t.Context(), path)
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
	if keys, err := openAt(t, path).ListKeys(t.Context()); len(keys) != 8 {
		t.Errorf("got %d keys and %v, want 8", len(keys), err)
	}
}

func TestDatabaseOfANewerReleaseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spaces.db")
	_, err := openAt(t, path).writer.Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, 1)")
	check(t, err)
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "upgrade spaces") {
		t.Errorf("got %v, want advice to upgrade", err)
	}
}

func TestFileThatIsNoDatabaseIsRefusedAndLeftAlone(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "notes"), strings.Repeat("my notes\n", 100)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want an error that names the file", err)
	}
	if after, _ := os.ReadFile(path); string(after) != text {
		t.Error("the file was changed")
	}
}

func TestPingFailsOnceClosed(t *testing.T) {
	s := openNew(t)
	check(t, s.Ping(t.Context()))
	check(t, s.Close())
	if s.Ping(t.Context()) == nil {
		t.Error("a closed store answered")
	}
}

func TestRevokedKeyStopsWorkingAndFreesItsName(t *testing.T) {
	s, ctx := openNew(t), t.Context()
	key, secret, err := s.CreateKey(ctx, "ci", true)
	check(t, err)
	if got, err := s.Authenticate(ctx, secret); err != nil || got != key {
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
	check(t, err)
	if revoked, err := s.RevokeKey(ctx, second.ID); err != nil || revoked.Admin || revoked.RevokedAt == nil {
		t.Errorf("got %+v, %v", revoked, err)
	}
}

func TestSpaceReadsBackWholeAndLosesItsEnvironmentWhenDestroyed(t *testing.T) {
	s, ctx := openNew(t), t.Context()
	want := Space{
		ID: "spc_a", KeyID: "k", Name: "表", Description: "d", Policy: "standard", Image: "host", Limits: protocol.DefaultLimits(),
		ImageID: "sha256:1", User: protocol.UserRoot, Volumes: []protocol.Volume{{Name: "v", Path: "/v", ReadOnly: true}},
		Env: map[string]string{"TOKEN": "t"}, Metadata: map[string]any{"n": json.Number("9007199254740993")},
		CreatedAt: Now(), ExpiresAt: new(Now().Add(time.Hour)),
	}
	readsBack := func() {
		t.Helper()
		got, err := s.GetSpace(ctx, want.ID)
		check(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	check(t, s.CreateSpace(ctx, want))
	readsBack()
	want.Name, want.Limits.CPUs, want.ExpiresAt = "renamed", 0.5, nil
	check(t, s.UpdateSpace(ctx, want))
	readsBack()
	want.DestroyedAt, want.Env = new(Now()), map[string]string{}
	check(t, s.DestroySpace(ctx, want.ID, *want.DestroyedAt))
	check(t, s.DestroySpace(ctx, want.ID, Now().Add(time.Hour)))
	readsBack()
	if err := s.UpdateSpace(ctx, want); !errors.Is(err, ErrNotFound) {
		t.Errorf("updating a destroyed space: %v", err)
	}
}

func newRun(spaceID string) Run {
	return Run{KeyID: "k", OwnerID: "o", Run: protocol.Run{
		ID: NewID("run_"), SpaceID: spaceID, Status: protocol.RunRunning, ProtocolVersion: protocol.Version, StartedAt: Now(),
	}}
}

func TestRunKeepsItsEventsInOrderAndEndsOnce(t *testing.T) {
	s, ctx, want := openNew(t), t.Context(), newRun("spc_a")
	var encoded []json.RawMessage
	for _, text := range []string{"a\x00b", "日", "<c>"} {
		event := protocol.Event{Type: "shell", Timestamp: Now(), Command: "x", Stdout: text}
		data, err := json.Marshal(event)
		check(t, err)
		want.Events, encoded = append(want.Events, event), append(encoded, data)
	}
	check(t, s.StartRun(ctx, want))
	check(t, s.AppendEvent(ctx, want.ID, encoded[0]))
	if running, err := s.RunningRuns(ctx); len(running) != 1 || running[0].OwnerID != "o" {
		t.Errorf("running: %+v, %v", running, err)
	}
	want.Status, want.CompletedAt = protocol.RunCancelled, new(Now())
	check(t, s.FinishRun(ctx, want.ID, want.Status, *want.CompletedAt, encoded[1:]...))
	if err := s.FinishRun(ctx, want.ID, protocol.RunError, Now(), encoded[0]); !errors.Is(err, ErrNotFound) {
		t.Errorf("ending it again: %v", err)
	}
	got, err := s.GetRun(ctx, want.ID)
	check(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// A statement that scans a growing table, or sorts it, slows as history grows.
func TestNoStatementScansOrSortsHistory(t *testing.T) {
	s := openNew(t)
	texts, err := queries()
	check(t, err)
	planned := 0
	for name, text := range texts {
		growing := []string{" runs", " run_events", " spaces", " waiting_runs", " audit_entries"}
		if !slices.ContainsFunc(growing, func(table string) bool { return strings.Contains(text, table) }) {
			continue
		}
		rows, err := s.writer.Query("EXPLAIN QUERY PLAN "+text, make([]any, 16)...)
		check(t, err)
		for rows.Next() {
			var step string
			check(t, rows.Scan(new(int), new(int), new(int), &step))
			planned++
			inOrder := strings.HasSuffix(name, "Spaces") && strings.Contains(step, "USING INDEX")
			if strings.HasPrefix(step, "SCAN") && !inOrder || strings.Contains(step, "TEMP B-TREE") {
				t.Errorf("%s: %s", name, step)
			}
			if name == "ListRunsNotCompleted" && !strings.Contains(step, "runs_not_completed") {
				t.Errorf("%s passes over the completed runs: %s", name, step)
			}
		}
		check(t, errors.Join(rows.Err(), rows.Close()))
	}
	if planned == 0 {
		t.Error("no statement was examined")
	}
}

func BenchmarkRecordingARun(b *testing.B) {
	s, event := openNew(b), json.RawMessage(`{"type":"shell","success":true,"stdout":"1\n"}`)
	for b.Loop() {
		run := newRun(NewID("spc_"))
		check(b, s.StartRun(b.Context(), run))
		check(b, s.FinishRun(b.Context(), run.ID, protocol.RunCompleted, Now(), event))
	}
}

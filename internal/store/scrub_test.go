package store

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// contentOf returns the bytes of a database and its log. Another process reads
// them, since closing the file in this one would drop SQLite's locks.
func contentOf(t *testing.T, path string) []byte {
	t.Helper()
	content, err := exec.CommandContext(t.Context(), "cat", path, path+"-wal").Output()
	must(t, err)
	return content
}

func wantErasedSoon(t *testing.T, path, text string) {
	t.Helper()
	deadline := time.Now().Add(30 * scrubInterval)
	for bytes.Contains(contentOf(t, path), []byte(text)) {
		if time.Now().After(deadline) {
			t.Fatalf("%s lingers", text)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func TestWhatIsDeletedLeavesNoTraceInTheFiles(t *testing.T) {
	t.Parallel()
	const value = "TheValueThatMustNotLinger123"
	env := map[string]string{"TOKEN": value}
	putSecret := func(t *testing.T, s *Store, keyID, text string) {
		ciphertext, err := base64.StdEncoding.DecodeString(text) // so that it is stored as that text
		must(t, err)
		must(t, s.CreateAuthority(t.Context(), Encrypted{Fingerprint: "f"}))
		_, err = s.PutSecret(t.Context(), keyID, Secret{protocol.Secret{Name: "n"}, Encrypted{"f", ciphertext}}, 1)
		must(t, err)
	}
	wait := func(t *testing.T, s *Store) Run {
		run := newRun("spc_1")
		must(t, s.StartRun(t.Context(), run))
		run.PendingApproval = &protocol.PendingApproval{OperationID: "op"}
		must(t, s.SuspendRun(t.Context(), run.Run, protocol.Message{Operations: []protocol.Operation{{Env: env}}}))
		return run
	}
	// Each stores the value, and returns what deletes it.
	for name, store := range map[string]func(*testing.T, *Store) func() error{
		"a destroyed space": func(t *testing.T, s *Store) func() error {
			must(t, s.CreateSpace(t.Context(), Space{ID: "spc_1", Env: env}))
			must(t, s.UpdateSpace(t.Context(), Space{ID: "spc_1", Name: "a longer name"}))
			return func() error { return s.DestroySpace(t.Context(), "spc_1", Now()) }
		},
		"a deleted secret": func(t *testing.T, s *Store) func() error {
			putSecret(t, s, "key", value)
			return func() error { return s.DeleteSecret(t.Context(), "key", "n") }
		},
		"a replaced secret": func(t *testing.T, s *Store) func() error {
			putSecret(t, s, "key", value)
			return func() error {
				putSecret(t, s, "key", "next")
				return nil
			}
		},
		"a revoked key's secret": func(t *testing.T, s *Store) func() error {
			key, _, err := s.CreateKey(t.Context(), "name", false)
			must(t, err)
			putSecret(t, s, key.ID, value)
			return func() error {
				_, err := s.RevokeKey(t.Context(), key.ID)
				return err
			}
		},
		"a reset": func(t *testing.T, s *Store) func() error {
			putSecret(t, s, "key", value)
			return func() error { return s.DeleteEncrypted(t.Context(), "f") }
		},
		"an operation that was approved": func(t *testing.T, s *Store) func() error {
			answer := Audit{"spc_1", protocol.AuditEntry{RunID: wait(t, s).ID, OperationID: "op"}}
			return func() error { return s.ResumeRun(t.Context(), "owner", answer) }
		},
		"an operation that was cancelled": func(t *testing.T, s *Store) func() error {
			run := wait(t, s)
			return func() error { return s.CancelWaitingRun(t.Context(), run.ID, Now()) }
		},
		"an operation of a destroyed space": func(t *testing.T, s *Store) func() error {
			must(t, s.CreateSpace(t.Context(), Space{ID: "spc_1"}))
			wait(t, s)
			return func() error { return s.DestroySpace(t.Context(), "spc_1", Now()) }
		},
		"a run that retention removed": func(t *testing.T, s *Store) func() error {
			run := newRun("spc_1")
			must(t, s.StartRun(t.Context(), run))
			must(t, s.FinishRun(t.Context(), run.ID, protocol.RunCompleted, Now(), json.RawMessage(`"`+value+`"`)))
			return func() error {
				_, err := s.PruneHistory(t.Context(), Now().Add(time.Minute))
				return err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := newFile(t)
			s := openAt(t, path)
			remove := store(t, s)
			if !bytes.Contains(contentOf(t, path), []byte(value)) {
				t.Fatal("the search does not find the value while it is stored")
			}
			must(t, remove())
			wantErasedSoon(t, path, value)
		})
	}
}

// A copy that rebalancing leaves behind is too rare for a quick test to meet, so this one looks for the cause.
func TestWhatMustNotLingerIsNeverInABTreePage(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	s, ctx := openAt(t, path), t.Context()
	for size := 1; size < 3*pageSize; size += 333 {
		env := map[string]string{"A": strings.Repeat("@", size)}
		must(t, s.CreateSpace(ctx, Space{ID: fmt.Sprint("spc_", size), Env: env}))
	}
	must(t, s.Close())
	content, err := os.ReadFile(path)
	must(t, err)
	found := 0
	for page := range slices.Chunk(content, pageSize) {
		if bytes.Contains(page, []byte("@@@@")) {
			found++
			if page[0] != 0 { // an overflow page starts with the number of the next, and a B-tree page with its type
				t.Errorf("a variable is in a page of type %d", page[0])
			}
		}
	}
	if found == 0 {
		t.Error("no page holds a variable")
	}
}

func TestWhatAKilledServerHadYetToEraseIsErasedByTheNext(t *testing.T) {
	t.Parallel()
	path, copied := newFile(t), newFile(t)
	s := openAt(t, path)
	s.db.(*sqlite).scrubber.close()
	must(t, s.CreateSpace(t.Context(), Space{ID: "spc_1", Env: map[string]string{"A": "lingers!"}}))
	must(t, s.DestroySpace(t.Context(), "spc_1", Now()))
	must(t, exec.CommandContext(t.Context(), "cp", path, path+"-wal", filepath.Dir(copied)).Run())
	if !bytes.Contains(contentOf(t, copied), []byte("lingers!")) {
		t.Fatal("the copy has nothing to erase")
	}
	openAt(t, copied)
	wantErasedSoon(t, copied, "lingers!")
}

func TestALongReadDelaysTheErasureAndNoWrite(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	s, ctx := openAt(t, path), t.Context()
	must(t, s.CreateSpace(ctx, Space{ID: "spc_1", Env: map[string]string{"A": "lingers!"}}))
	backup, err := s.db.(*sqlite).reader.QueryContext(ctx, "SELECT name FROM sqlite_schema")
	must(t, err)
	defer backup.Close()
	backup.Next()

	started := time.Now()
	must(t, s.DestroySpace(ctx, "spc_1", Now()))
	if took := time.Since(started); took > busyTimeout/2 || !bytes.Contains(contentOf(t, path), []byte("lingers!")) {
		t.Errorf("it took %v, or the reader was in nobody's way", took)
	}
	must(t, backup.Err())
	must(t, backup.Close())
	wantErasedSoon(t, path, "lingers!")
}

func TestACommandThatEndsAtOnceErasesWhileAServerHasTheDatabaseOpen(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	server, command := openAt(t, path), openAt(t, path)
	for _, id := range []string{"spc_1", "spc_2"} {
		must(t, server.CreateSpace(t.Context(), Space{ID: id, Env: map[string]string{"A": "lingers!"}}))
		must(t, command.DestroySpace(t.Context(), id, Now()))
	}
	must(t, command.Close())
	if bytes.Contains(contentOf(t, path), []byte("lingers!")) {
		t.Error("the value lingers")
	}
}

func TestARunAndASpaceWithNoVariablesNeverWaitForAnErasure(t *testing.T) {
	t.Parallel()
	path := newFile(t)
	s := openAt(t, path)
	record(t, s, Now())
	must(t, s.CreateSpace(t.Context(), Space{ID: "spc_1", Env: map[string]string{}}))
	must(t, s.DestroySpace(t.Context(), "spc_1", Now()))
	if log, err := os.Stat(path + "-wal"); err != nil || log.Size() == 0 {
		t.Errorf("the log was truncated: %v", err)
	}
}

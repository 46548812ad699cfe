package audit

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

// openAuditLog also returns a function that reads all entries with an outcome.
func openAuditLog(t *testing.T) (*Log, func(protocol.Outcome) []protocol.AuditEntry) {
	database, err := store.Open(t.Context(), storetest.Target(t, filepath.Join(t.TempDir(), "spaces.db")))
	if err != nil {
		t.Fatal(err)
	}
	log := New(database, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		log.Close()
		_ = database.Close()
	})
	return log, func(outcome protocol.Outcome) []protocol.AuditEntry {
		log.Flush()
		entries, _, err := database.ListAudit(t.Context(), "spc_a", "", string(outcome), 2*keptConnections, 0)
		if err != nil {
			t.Fatal(err)
		}
		return entries
	}
}

func connectionTo(host int, outcome protocol.Outcome) protocol.AuditEntry {
	return protocol.AuditEntry{
		Kind: protocol.AuditConnection, Outcome: outcome,
		Action: "connect", Target: fmt.Sprintf("%d.example:443", host),
	}
}

func TestFloodOfConnectionsIsCountedInFewEntries(t *testing.T) {
	log, read := openAuditLog(t)
	log.writing.Lock() // so that all fall into one batch
	for i := range 3000 {
		log.add("spc_a", connectionTo(i/3, protocol.OutcomeDenied))
	}
	log.add("spc_a", connectionTo(0, protocol.OutcomeAllowed))
	log.writing.Unlock()
	denied, counted := read(protocol.OutcomeDenied), 0
	for _, entry := range denied {
		counted += 1 + entry.Repeats
	}
	if len(denied) != maxConnectionsPerWrite+1 || counted != 3000 || denied[0].Target != otherHosts {
		t.Errorf("%d entries stand for %d connections", len(denied), counted)
	}
	if made := read(protocol.OutcomeAllowed); len(made) != 1 || made[0].Target != "0.example:443" {
		t.Errorf("the connection that was made reads %+v", made)
	}
}

func TestOldConnectionsAreTrimmedAndNothingElse(t *testing.T) {
	log, read := openAuditLog(t)
	log.add("spc_a", protocol.AuditEntry{
		Kind: protocol.AuditDecision, Outcome: protocol.OutcomeDenied, Target: strings.Repeat("x", 1<<20),
	})
	log.add("spc_a", connectionTo(0, protocol.OutcomeAllowed))
	const total = keptConnections + 2*trimEvery
	for i := range total {
		log.add("spc_a", connectionTo(i, protocol.OutcomeDenied))
		if i%maxConnectionsPerWrite == 0 {
			log.Flush()
		}
	}
	denied := read(protocol.OutcomeDenied)
	n := len(denied)
	if n <= keptConnections || n > keptConnections+trimEvery || denied[0].Target != connectionTo(total-1, "").Target {
		t.Fatalf("kept %d entries", n)
	}
	if oldest := denied[len(denied)-1]; oldest.Kind != protocol.AuditDecision ||
		len(oldest.Target) > 64<<10 || len(read(protocol.OutcomeAllowed)) != 1 {
		t.Errorf("the decision must stay, clipped, and so must the connection that was made: %.200v", oldest)
	}
}

func TestEntriesWaitWithinABoundWhileTheDatabaseTakesNone(t *testing.T) {
	log, _ := openAuditLog(t)
	if err := log.records.(*store.Store).Close(); err != nil {
		t.Fatal(err)
	}
	log.Close() // from here on, only this test flushes
	for range maxUnwritten + 10 {
		log.add("spc_a", protocol.AuditEntry{Kind: protocol.AuditDecision})
	}
	log.Flush()
	if len(log.unwritten) != maxUnwritten || log.timer != nil {
		t.Errorf("%d entries wait, and the timer is %v", len(log.unwritten), log.timer)
	}
}

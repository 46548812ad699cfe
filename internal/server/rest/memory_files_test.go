package rest_test

import (
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAFileThatIsReadAsJSONCountsInTheMemoryBudget(t *testing.T) {
	t.Parallel()
	u, memory := startWithMemory(t, 50*time.Millisecond)
	path := u.newSpace()
	u.run(path, createFile(1<<20))
	u.awaitMemory(memory, "all is given back", allFree)
	for _, keyID := range []string{"a", "b"} {
		memory.Open(keyID, quota.Events).Grow(t.Context(), 1<<20)
	}
	run := u.run(path, protocol.Operation{
		Type: protocol.OpEditFile, Path: "f", Edits: []protocol.Edit{
			{OldContent: "x", NewContent: "y", ReplaceAll: true},
		},
	})
	if run.Succeeded() {
		t.Error("a file was edited with no memory for it")
	}
	u.refused(protocol.CodeAtCapacity, "--request-memory", "GET "+path+"/files/f", "")
	u.expect(200, "GET "+path+"/files/f", "", "Accept", "application/octet-stream")
}

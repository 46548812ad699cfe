package space_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestObserverHearsOfEachEventOnlyOnceItIsRecorded(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	message := script("printf a", "printf b >&2; false", "printf c")
	message.Operations[2].ID = "op_1"
	var started protocol.Run
	var heard []string
	run, err := f.RunOnce(ctx, alice, protocol.OneShot{Message: message, ID: "mine"}, space.Observer{
		Started: func(run protocol.Run) { started = run },
		Output:  func(piece protocol.Output) { heard = append(heard, piece.Stream+" "+piece.Data) },
		Event: func(event protocol.Event) {
			stored, err := f.Runs(alice).Get(ctx, started.SpaceID, started.ID)
			must(t, err)
			heard = append(heard, fmt.Sprint(event.OperationID, " ", len(stored.Events)))
		},
	})
	must(t, err)
	diff := cmp.Diff([]string{"stdout a", "op_1_ 1", "stderr b", "op_2 2", "stdout c", "op_1 3"}, heard)
	if diff != "" {
		t.Error(diff)
	}
	page, _, err := f.Runs(alice).List(ctx, run.SpaceID, space.Query{})
	must(t, err)
	if diff := cmp.Diff([]protocol.Run{run}, page); diff != "" ||
		run.InputID != "mine" || run.Status != protocol.RunCompleted {
		t.Errorf("got %+v\n%s", run, diff)
	}
}

func TestNothingOfARefusedMessageRuns(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	for place, bad := range map[string]protocol.Operation{
		"operations[1].timeout": {Type: protocol.OpShell, Command: "true", Timeout: 600_001},
		"operations[1].path":    {Type: protocol.OpReadFile, Path: "a\x00"},
	} {
		message := script("touch ran")
		message.Operations = append(message.Operations, bad)
		refused(t, errOf(f.space(id).Run(ctx, message, space.Observer{})), protocol.CodeValidation, place)
	}
	message := script("false", "touch ran")
	message.StopOnError = true
	if run := f.run(id, message); run.Status != protocol.RunCompleted || len(run.Events) != 1 {
		t.Errorf("got %+v", run)
	}
	f.prints(id, "ls", "")
}

func TestCancelKeepsTheOutputSoFarAndSkipsTheRest(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	started, ended := f.stall(t.Context(), id)
	cancelled, err := f.Runs(alice).Cancel(t.Context(), id, started.ID)
	must(t, err)
	again, err := f.Runs(alice).Cancel(t.Context(), id, started.ID)
	must(t, err)
	if diff := cmp.Diff([]protocol.Run{cancelled, cancelled}, []protocol.Run{ended(), again}); diff != "" {
		t.Error(diff)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, ended = f.stall(ctx, id)
	cancel()
	byContext := ended()
	for _, run := range []protocol.Run{cancelled, byContext} {
		if run.Status != protocol.RunCancelled || len(run.Events) != 2 ||
			run.Events[1].Stdout != "waiting\n" || run.Events[1].Error != "the run was cancelled" {
			t.Errorf("got %+v", run)
		}
	}
	f.prints(id, "ls", "first\n")

	page, hasMore, err := f.Runs(alice).List(t.Context(), id, space.Query{Status: "cancelled", Limit: 1})
	if len(page) != 1 || page[0].ID != byContext.ID || !hasMore {
		t.Errorf("got %+v, %v, %v", page, hasMore, err)
	}
	page, hasMore, err = f.Runs(alice).List(t.Context(), id, space.Query{Offset: 2})
	if len(page) != 1 || page[0].ID != cancelled.ID || hasMore {
		t.Errorf("got %+v, %v, %v", page, hasMore, err)
	}
}

func TestRunEndsWhenItsEventsPassTheLimit(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	// A control character takes six bytes in JSON, so each read is 24 MiB.
	message := script("head -c 4194304 /dev/zero > big", "touch late")
	read := protocol.Operation{Type: protocol.OpReadFile, Path: "big"}
	message.Operations = slices.Insert(message.Operations, 1, read, read, read)
	run := f.run(id, message)
	encoded, err := json.Marshal(run.Events)
	must(t, err)
	if run.Status != protocol.RunError || len(run.Events) != 5 || len(encoded) > protocol.MaxRunEventBytes {
		t.Fatalf("%s with %d events in %d bytes", run.Status, len(run.Events), len(encoded))
	}
	if !run.Events[2].Success || run.Events[3].Success || !strings.Contains(run.Events[4].Message, "64 MiB") {
		t.Errorf("it ended with %+v", run.Events[3:])
	}
	f.prints(id, "ls; truncate -s 33M big", "big\n")
	refused(t, errOf(f.space(id).Files().Read(t.Context(), "big", "")),
		protocol.CodeTooLarge, "application/octet-stream")
}

func TestEditsAtOnceAllLand(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	f.prints(id, "printf end > file", "")
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() {
			edit := protocol.Operation{
				Type: protocol.OpEditFile, Path: "file",
				Edits: []protocol.Edit{{OldContent: "end", NewContent: "x end"}},
			}
			run, err := f.space(id).Run(t.Context(),
				protocol.Message{Operations: []protocol.Operation{edit}}, space.Observer{})
			if !run.Succeeded() {
				t.Errorf("got %+v, %v", run, err)
			}
		})
	}
	group.Wait()
	f.prints(id, "cat file", strings.Repeat("x ", 10)+"end")
}

package protocol_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAnEventHoldsExactlyTheFieldsOfItsType(t *testing.T) {
	for want, event := range map[string]protocol.Event{
		`"success":true,"command":"a>b","exitCode":0,"stdout":"","stderr":"","durationMs":0,"timedOut":false,"outOfMemory":false,"diskFull":false,"truncated":false}`: {
			Type: "shell", Success: true, Command: "a>b", Size: 3,
		},
		`"success":false,"error":"no such cwd","command":"ls"}`: {
			Type: "shell", Error: "no such cwd", Command: "ls",
		},
		`"success":false,"error":"cancelled","command":"ls","stdout":"a"}`: {
			Type: "shell", Error: "cancelled", Command: "ls", Stdout: "a",
		},
		`"success":true,"path":"a","content":"","encoding":"utf-8","size":0}`: {
			Type: "readFile", Success: true, Path: "a", Encoding: protocol.UTF8,
		},
		`"success":true,"path":"a","bytesWritten":0}`: {
			Type: "createFile", Success: true, Path: "a",
		},
		`"success":false,"category":"system","message":"lost"}`: {
			Type: "error", Category: protocol.CategorySystem, Message: "lost",
		},
		`"success":true,"stdout":"2"}`: {
			Type: "fromANewerServer", Success: true, Stdout: "2",
		},
	} {
		event.Timestamp = time.Date(2030, 1, 2, 3, 0, 0, 0, time.FixedZone("", 3600))
		want = `{"type":"` + string(event.Type) + `","timestamp":"2030-01-02T02:00:00Z",` + want
		if got, err := event.MarshalJSON(); err != nil || string(got) != want {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
}

func TestEmptyContentSurvivesTheWire(t *testing.T) {
	text, err := json.Marshal(protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpCreateFile, Path: "a"}},
	})
	if err != nil || !strings.Contains(string(text), `{"type":"createFile","path":"a","content":""}`) {
		t.Fatalf("got %s, %v", text, err)
	}
	if _, err := accept(string(text)); err != nil {
		t.Error(err)
	}
}

func TestAnOldClientReadsANewerServersRun(t *testing.T) {
	var run protocol.Run
	err := json.Unmarshal([]byte(`{"status":"new","new":1,"events":[{"type":"new","new":[],"stdout":"a"}]}`), &run)
	if err != nil || run.Events[0].Stdout != "a" {
		t.Errorf("got %+v, %v", run, err)
	}
}

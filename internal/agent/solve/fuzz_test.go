package solve_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
	"github.com/agent-spaces/spaces/protocol"
)

// A parrot gives each schema's request the same reply every time.
type parrot map[string][]byte

func (parrot) Name() string       { return "test/parrot" }
func (parrot) ContextTokens() int { return 4096 }
func (parrot) SeesImages() bool   { return false }

func (p parrot) Generate(_ context.Context, request llm.Request) (llm.Reply, error) {
	name := "program"
	if request.Schema != nil {
		name = request.Schema.Name
	}
	return llm.Reply{
		Message: llm.Message{Role: llm.Assistant, Text: string(p[name])}, Stop: llm.Finished,
	}, nil
}

var errWouldRun = errors.New("the program would run")

// noSpaces ends a task where its program would run, since no fuzzed program may.
type noSpaces struct{ host.Host }

func (noSpaces) Create(context.Context, protocol.SpaceOptions) (host.Space, error) {
	return nil, errWouldRun
}

func FuzzAnyRepliesEndATaskAndOnlyAnApprovalRunsAProgram(f *testing.F) {
	// An input holds these replies, parted by "|".
	schemas := []string{"security", "program", "critic", "architect", "reflection"}
	seeds := []string{
		`{"comment":"fine","approved":true}|{"code":"print(1)"}|{"comment":"","approved":true,"test":""}|{"plan":"a"}`,
		`{"comment":"no","approved":false}|` + "```python\nprint(1)\n```" +
			`|{"comment":"a","approved":false,"test":"a()"}|plan|{"reflection":"a"}`,
		`{"comment":"a","approved":false,"Approved":true}|{"code":"a()"}|{"comment":"","approved":true,"test":""}`,
		`approved|{"code":"\u0000"}|null|[]`,
	}
	fuzztest.Run(f, 40, seeds, func(t *testing.T, input []byte) {
		model := parrot{}
		for i, reply := range bytes.SplitN(input, []byte("|"), len(schemas)) {
			model[schemas[i]] = reply
		}
		const attempts = 2
		engine := solve.Engine{Model: model, Runner: solve.Runner{Spaces: noSpaces{}}}
		task, err := engine.Solve(t.Context(), protocol.TaskOptions{Task: "a", Swarm: true, MaxAttempts: attempts})
		_, unsendable := json.Marshal(task)
		if err != nil && !errors.Is(err, errWouldRun) || unsendable != nil ||
			len(task.Attempts) > attempts || task.Status != protocol.TaskFailed {
			t.Fatalf("got %+v, %v, %v", task, err, unsendable)
		}
		var verdict map[string]any
		if json.Unmarshal(model["security"], &verdict) != nil {
			verdict = map[string]any{"approved": bytes.Contains(model["security"], []byte("true"))}
		}
		if err != nil && verdict["approved"] != true {
			t.Fatalf("a program would run after Security said %q", model["security"])
		}
	})
}

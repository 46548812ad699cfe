package rest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestWhatEndsWorkOrAnswersItGetsThroughAFullServer(t *testing.T) {
	u := start(t, resttest.WithAPI(func(o *rest.Options) { o.MaxRequests = 1 }))
	space := "/v1/spaces/" + parse[protocol.Space](u,
		u.expect(201, "POST /v1/spaces", `{"policyOverrides":{"shell":{"approvalRequired":["echo"]}}}`).Data).ID
	waiting := parse[protocol.Run](u, u.expect(200, "POST "+space+"/runs", message(shell("echo yes"))).Data)
	held := u.stream(space+"/runs", message(shell(gate)), "Idempotency-Key", "k")

	for _, each := range []user{u, u.withKey(u.server.AdminKey)} {
		got := each.refused(protocol.CodeAtCapacity, "--max-requests",
			"POST "+space+"/runs", message(shell(gate)), "Idempotency-Key", "k")
		if got.header.Get("Retry-After") == "" {
			t.Errorf("no Retry-After in %v", got.header)
		}
	}
	u.withKey(u.server.AdminKey).expect(200, "GET /metrics", "")
	for _, line := range []string{
		"POST /v1/tasks/none/cancel", "POST /v1/capabilities/none/calls/none", "DELETE " + space + "/processes/none",
		"POST " + space + "/processes/none/signal", "DELETE " + space + "/kernels/none",
	} {
		if got := u.send(line, "{}"); got.status == 429 {
			t.Errorf("%s: %s", line, got.text)
		}
	}
	unchecked := u
	unchecked.spec = nil
	for body, urgent := range map[string]bool{
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`:              true,
		`{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`:                                      true,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","requestState":"x"}}`: true,
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec","RequestState":"x"}}`: false,
	} {
		if got := unchecked.send("POST /mcp", body); (got.status != 429) != urgent {
			t.Errorf("%s: got %d", body, got.status)
		}
	}
	answer := `{"approval":{"operationId":"op_1","decision":"approved"}}`
	run := parse[protocol.Run](u, u.expect(200, "POST "+space+"/runs/"+waiting.ID+"/resume", answer).Data)
	if !run.Succeeded() {
		t.Errorf("got %+v", run)
	}
	u.expect(200, "POST "+space+"/runs/"+held.header.Get("X-Run-Id")+"/cancel", "")
	u.eventually("the place is free", func() bool { return u.send("GET "+space, "").status == 200 })
}

func TestAKeyLeavesTasksAndSpacesForOthersAcrossARestart(t *testing.T) {
	never := llmtest.Reply{Wait: make(chan struct{})}
	model := llmtest.New(t, llmtest.OpenAI, never, never).Model(t)
	u := start(t,
		resttest.WithService(func(o *space.Options) { o.Quotas.MaxSpaces, o.Quotas.KeyShare.Value = 3, 50 }),
		resttest.WithTasks(func(o *tasks.Options) {
			o.MaxTasks, o.KeyShare.Value = 2, 50
			o.Models = func(_ context.Context, engine *solve.Engine) error {
				engine.Model = model
				return nil
			}
		}))
	first := u.newSpace()
	u.server.Restart(t)
	u.eventually("the server is back", func() bool { _, err := u.sdk().ListTools(t.Context()); return err == nil })
	u.refused(protocol.CodeAtCapacity, "--key-share", "POST /v1/runs", message(shell("true")))
	u.refused(protocol.CodeAtCapacity, "--key-share", "POST "+first+"/fork", "{}")
	u.expect(200, "DELETE "+first, "")
	u.expect(201, "POST /v1/runs", message(shell("true")))

	u.task(201, "POST /v1/tasks", shellTask)
	u.refused(protocol.CodeAtCapacity, "--key-share", "POST /v1/tasks", shellTask)
	u.withKey(u.server.NewKey(t, "second")).task(201, "POST /v1/tasks", shellTask)
}

func TestARequestThatIsPassedOnCountsOnlyWhereItIsAnswered(t *testing.T) {
	a, b := startTwo(t, resttest.WithAPI(func(o *rest.Options) { o.KeyRate.Value = 1 }))
	space := a.newSpace()
	var got answer
	a.eventually("the key is over its rate", func() bool {
		got = b.send("GET "+space, "", "X-Replica-Hops", "1")
		return got.status == 429
	})
	if got.Error.Code != protocol.CodeRateLimited ||
		!strings.Contains(got.Error.Message, "--key-rate") || got.header.Get("Retry-After") == "" {
		t.Errorf("got %v %s", got.header, got.text)
	}
	for range 10 {
		b.expect(200, "GET /v1/spaces", "")
	}
	b.expect(200, "DELETE "+space, "")
}

package rest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestATaskCallsItsOwnersCapabilitiesWhoeverResumesIt(t *testing.T) {
	owner, provider := startTasks(t, withAMinute,
		llmtest.Program("exit(1)"), llmtest.Reply{Text: `{"reflection":"It exits."}`},
		llmtest.Program("from capabilities import crm; print(crm.whose())"))
	admin := owner.withKey(owner.server.AdminKey)
	for name, u := range map[string]user{"admin": admin, "owner": owner} {
		offer, err := u.sdk().ServeCapability(t.Context(), "crm",
			client.DefineTool("whose", "Of the "+name+".",
				func(context.Context, struct{}) (string, error) { return name, nil }))
		if err != nil {
			t.Fatal(err)
		}
		defer offer.Close()
	}
	owner.expect(400, "POST /v1/tasks", `{"task":"look","capabilities":["cmr"]}`)
	id := owner.task(201, "POST /v1/tasks", `{"task":"look","maxAttempts":1,"capabilities":["crm"]}`).ID
	follow := func(want protocol.TaskStatus) protocol.Task {
		task, err := owner.sdk().FollowTask(t.Context(), id, func(protocol.TaskEvent) error { return nil })
		if err != nil || task.Status != want || len(task.Capabilities) != 1 {
			t.Fatalf("got %+v, %v", task, err)
		}
		return task
	}
	follow(protocol.TaskFailed)
	admin.task(200, "POST /v1/tasks/"+id+"/resume", "")
	if task := follow(protocol.TaskRan); task.Stdout != "owner\n" {
		t.Errorf("got %q", task.Stdout)
	}
	for _, request := range provider.Requests() {
		if !strings.Contains(request.Text(), "crm.whose() -> Any\n  # Of the owner.") {
			t.Errorf("the model was told:\n%s", request.Text())
		}
	}
}

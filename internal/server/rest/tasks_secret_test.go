package rest_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/protocol"
)

func TestATaskHasItsOwnersSecretsWhoeverResumesIt(t *testing.T) {
	owner, provider := startTasks(t, withAMinute,
		llmtest.Program("exit(1)"), llmtest.Reply{Text: `{"reflection":"It exits."}`},
		llmtest.Program("import os; print(os.environ['TOKEN'])"))
	admin := owner.withKey(owner.server.AdminKey)
	const create = `{"task":"look","maxAttempts":1,"secrets":{"TOKEN":"crm"}}`
	admin.expect(200, "PUT /v1/secrets/crm", `{"value":"of the admin","hosts":["admin.test"]}`)
	owner.expect(400, "POST /v1/tasks", create)
	owner.expect(200, "PUT /v1/secrets/crm", `{"value":"of the owner","hosts":["owner.test"]}`)
	id := owner.task(201, "POST /v1/tasks", create).ID
	follow := func(want protocol.TaskStatus) protocol.Task {
		task, err := owner.sdk().FollowTask(t.Context(), id, func(protocol.TaskEvent) error { return nil })
		if err != nil || task.Status != want || task.Secrets["TOKEN"] != "crm" {
			t.Fatalf("got %+v, %v", task, err)
		}
		return task
	}
	follow(protocol.TaskFailed)
	admin.task(200, "POST /v1/tasks/"+id+"/resume", "")
	if task := follow(protocol.TaskRan); task.Stdout != egress.Placeholder("crm")+"\n" {
		t.Errorf("got %q", task.Stdout)
	}
	for _, request := range provider.Requests() {
		if !strings.Contains(request.Text(), "- $TOKEN for owner.test\n") {
			t.Errorf("the model was told:\n%s", request.Text())
		}
	}
}

package rest_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/protocol"
)

const shellTask = `{"task":"greet","language":"shell","test":"true"}`

func startWithModel(t *testing.T, maxTasks int, replies ...llmtest.Reply) (user, *llmtest.Server) {
	return startTasks(t, func(options *tasks.Options) { options.MaxTasks = maxTasks }, replies...)
}

// withAMinute gives a task's programs time enough for a busy machine.
func withAMinute(options *tasks.Options) {
	options.Settings = solve.Settings{Timeout: time.Minute, CPUs: 1}
}

// startTasks starts a server whose model gives these replies.
func startTasks(t *testing.T, adjust func(*tasks.Options), replies ...llmtest.Reply) (user, *llmtest.Server) {
	provider := llmtest.New(t, llmtest.OpenAI, replies...)
	model := provider.Model(t)
	return start(t, resttest.WithTasks(func(options *tasks.Options) {
		adjust(options)
		options.Models = func(_ context.Context, engine *solve.Engine) error {
			engine.Model = model
			return nil
		}
	})), provider
}

func (u user) task(status int, line, body string, headers ...string) protocol.Task {
	u.Helper()
	return parse[protocol.Task](u, u.expect(status, line, body, headers...).Data)
}

func (u user) sdk() *client.Client {
	u.Helper()
	c, err := client.New(client.Options{BaseURL: u.server.URL, APIKey: u.key})
	if err != nil {
		u.Fatal(err)
	}
	return c
}

func TestATaskStreamsItsStepsToItsOwnKeyAlone(t *testing.T) {
	seen := make(chan struct{})
	u, _ := startWithModel(t, 0, llmtest.Program("false"),
		llmtest.Reply{Text: `{"reflection":"it fails"}`, Wait: seen}, llmtest.Program("echo hello"))
	id := u.task(201, "POST /v1/tasks", shellTask, "Idempotency-Key", "k").ID
	path := "/v1/tasks/" + id
	again := u.task(201, "POST /v1/tasks", shellTask, "Idempotency-Key", "k").ID
	if again != id || !strings.HasPrefix(id, "tsk_") {
		t.Errorf("got %s, then %s", id, again)
	}
	var types []protocol.TaskEventType
	task, err := u.sdk().FollowTask(t.Context(), id, func(event protocol.TaskEvent) error {
		types = append(types, event.Type)
		if len(types) == 2 {
			u.expect(200, "GET "+path, "")
			close(seen)
		}
		return nil
	})
	if err != nil || task.Status != protocol.TaskVerified || task.Stdout != "hello\n" ||
		!slices.Equal(types, []protocol.TaskEventType{"code", "result", "reflection", "code", "result"}) {
		t.Fatalf("got %v, then %+v, %v", types, task, err)
	}
	if late := u.expect(200, "GET "+path+"/events?from=4", "").text; strings.Count(late, "event: event\n") != 1 ||
		!strings.Contains(late, "event: task\n") {
		t.Errorf("got %s", late)
	}
	u.refused(protocol.CodeConflict, "verified", "POST "+path+"/resume", "")
	if status := u.task(200, "POST "+path+"/cancel", "").Status; status != protocol.TaskVerified {
		t.Errorf("a late cancel made it %s", status)
	}

	other := u.withKey(u.server.NewKey(t, "other"))
	for _, line := range []string{
		"GET " + path, "GET " + path + "/events", "POST " + path + "/resume", "POST " + path + "/cancel",
	} {
		other.refused(protocol.CodeTaskNotFound, id, line, "")
	}
	for _, c := range []struct {
		user  user
		query string
		want  int
	}{
		{u, "?status=verified", 1}, {u, "?status=failed", 0}, {u, "?offset=1", 0},
		{other, "", 0}, {u.withKey(u.server.AdminKey), "", 1},
	} {
		page := parse[[]protocol.Task](u, c.user.expect(200, "GET /v1/tasks"+c.query, "").Data)
		if len(page) != c.want {
			t.Errorf("%q lists %d, want %d", c.query, len(page), c.want)
		}
	}
}

func TestTasksAreCappedCancelledAndResumedOnce(t *testing.T) {
	never, release := llmtest.Reply{Wait: make(chan struct{})}, make(chan struct{})
	u, provider := startWithModel(t, 2, never, never, llmtest.Reply{Text: "```sh\necho hello\n```", Wait: release})
	cancelled, id := u.task(201, "POST /v1/tasks", shellTask).ID, u.task(201, "POST /v1/tasks", shellTask).ID
	u.refused(protocol.CodeAtCapacity, "--max-tasks", "POST /v1/tasks", shellTask)
	u.eventually("both ask the model", func() bool { return len(provider.Requests()) == 2 })
	if task, err := u.sdk().CancelTask(t.Context(), cancelled); err != nil || task.Status != protocol.TaskCancelled {
		t.Errorf("got %+v, %v", task, err)
	}
	u.refused(protocol.CodeConflict, "cancelled", "POST /v1/tasks/"+cancelled+"/resume", "")

	u.server.Restart(t)
	sdk := u.sdk()
	var interrupted []string
	for task, err := range sdk.ListTasks(t.Context(), protocol.TaskInterrupted) {
		if err != nil {
			t.Fatal(err)
		}
		interrupted = append(interrupted, task.ID)
	}
	var resumed atomic.Int32
	var rivals sync.WaitGroup
	for range 4 {
		rivals.Go(func() {
			if _, err := sdk.ResumeTask(t.Context(), id, protocol.TaskResumption{MaxAttempts: 7}); err == nil {
				resumed.Add(1)
			}
		})
	}
	rivals.Wait()
	close(release)
	task, err := sdk.FollowTask(t.Context(), id, nil)
	if err != nil || task.Status != protocol.TaskVerified || task.MaxAttempts != 7 ||
		resumed.Load() != 1 || !slices.Equal(interrupted, []string{id}) {
		t.Errorf("%v were interrupted, and %d resumes led to %+v, %v", interrupted, resumed.Load(), task, err)
	}
}

func TestATaskThatCannotStartIsRefusedAndOneThatCannotGoOnSaysWhy(t *testing.T) {
	u := start(t)
	u.refused(protocol.CodeUnavailable, "no model", "POST /v1/tasks", shellTask)
	for field, body := range map[string]string{
		"task": `{"task":" "}`, "language": `{"task":"x","language":"c"}`,
		"maxAttempts": `{"task":"x","maxAttempts":51}`,
		"baseUrl":     `{"task":"x","baseUrl":"x"}`, "test": `{"task":"x","test":" "}`,
	} {
		u.refused(protocol.CodeValidation, field, "POST /v1/tasks", body)
	}

	u, _ = startWithModel(t, 0, llmtest.Reply{Status: 401, Text: "bad key " + llmtest.Key})
	id := u.task(201, "POST /v1/tasks", shellTask).ID
	task, err := u.sdk().FollowTask(t.Context(), id, nil)
	if err != nil || task.Status != protocol.TaskFailed || !strings.Contains(task.Error, "OPENAI_API_KEY") ||
		strings.Contains(task.Error+u.server.Log(), llmtest.Key) {
		t.Errorf("got %+v, %v", task, err)
	}
}

package release

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/protocol"
)

// facts are what write_fixture.py tells of a data directory. Spaces, runs and tasks are given as routes.
type facts struct {
	Key, RevokedKey               string
	Live, Paused, Imaged          string
	Waiting, Running, Unsolved    string
	IdempotentBody, IdempotentRun string
	PreviewHost                   string
	Chat, Eval, Suite             string
	// Answers holds, for each route, what the version that wrote the directory gave.
	Answers map[string]any
}

func TestTheDataDirectoriesOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/*/facts.json")
	if len(fixtures) == 0 {
		t.Fatal("no fixture")
	}
	for _, fixture := range fixtures {
		dir := filepath.Dir(fixture)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			a := newAccount(t, strings.HasSuffix(dir, "-root"))
			var old facts
			text, err := os.ReadFile(fixture)
			a.must(err, json.Unmarshal(text, &old))
			run(t, "install", "-m", "755", buildtest.Spaces(t), buildtest.Guest(t), a.path(".local/bin"))
			run(t, "tar", "--xattrs", "--xattrs-include=*", "--numeric-owner",
				"-xpf", dir+"/data.tar.gz", "-C", a.path(".local/share/agent-spaces"))
			model := llmtest.Func(t, llmtest.OpenAI, answer)
			a.env = append(append(a.env, model.Env()...), "SANDBOX_TIMEOUT_SECONDS=60")
			adminKey := a.sh("cat .local/share/agent-spaces/admin.key")

			c := a.serve()
			c.key = adminKey
			data[any](c, old.Live, "")
			c.key = old.RevokedKey
			if status, _ := c.send(old.Live, ""); status != http.StatusUnauthorized {
				t.Errorf("the revoked key got %d", status)
			}
			c.key = old.Key
			old.checkRecords(c)
			old.checkFiles(c)
			old.checkWhatGoesOn(c)
			old.checkAgents(c, model)
		})
	}
}

func (old facts) checkRecords(c caller) {
	for route, want := range old.Answers {
		for _, loss := range losses(route, want, data[any](c, route, "")) {
			c.Error(loss)
		}
	}
	run := data[protocol.Run](c, old.Running, "")
	if run.Status != protocol.RunError || run.Events[0].Stdout != "begun\n" {
		c.Errorf("the run that the kill cut short is %+v", run)
	}
	c.wantOutput("spaces keys ls", "kept")
}

// losses names what got lacks of want. A later version may add fields.
func losses(at string, want, got any) (all []string) {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			all = append(all, losses(at+"."+name, value, fields[name])...)
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			return []string{fmt.Sprintf("%s has %d items, and had %d", at, len(items), len(want))}
		}
		for i := range want {
			all = append(all, losses(fmt.Sprintf("%s[%d]", at, i), want[i], items[i])...)
		}
	default:
		if got != want {
			return []string{fmt.Sprintf("%s is %v, and was %v", at, got, want)}
		}
	}
	return all
}

func (c caller) wantInSpace(space, command, want string) {
	c.Helper()
	message, err := json.Marshal(protocol.Message{
		Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}},
	})
	c.must(err)
	if event := data[protocol.Run](c, space+"/runs", string(message)).Events[0]; event.Stdout != want {
		c.Errorf("%s: want %q, got %+v", command, want, event)
	}
}

func (old facts) checkFiles(c caller) {
	const show = `cat link ~/b.txt /tmp/c.txt gone.txt; stat -c '%a %U' a.txt; echo "$V" >new.txt; cat new.txt`
	c.wantInSpace(old.Live, show, "workspace\nhome\ntmp\ngone\n750 agent\na \"b\" $c\n")
	c.wantInSpace(old.Paused, show, "workspace\nchanged\nhome\ntmp\n750 agent\n\n")
	create := func(image string) string {
		return "/v1/spaces/" + data[protocol.Space](c, "/v1/spaces", `{"image": "`+image+`"}`).ID
	}
	c.wantInSpace(create("prepared"), show, "workspace\nhome\ntmp\ngone\n750 agent\n\n")
	for _, space := range []string{old.Imaged, create("tiny:1")} {
		if file := data[struct{ Content string }](c, space+"/files/from-image.txt", ""); file.Content != "image\n" {
			c.Errorf("the image's file holds %q", file.Content)
		}
	}
}

func (old facts) checkWhatGoesOn(c caller) {
	run := data[protocol.Run](c, old.Live+"/runs", old.IdempotentBody, "Idempotency-Key", "once")
	if run.ID != old.IdempotentRun {
		c.Errorf("a repeated request made the run %s", run.ID)
	}
	pending := data[protocol.Run](c, old.Waiting, "").PendingApproval
	data[any](c, old.Waiting+"/resume",
		`{"approval": {"decision": "approved", "operationId": "`+pending.OperationID+`"}}`)
	c.wantInSpace(old.Live, "cat once.txt approved.txt", "once\napproved\n")

	c.wantInSpace(old.Live,
		`python3 -m http.server 8000 --bind 127.0.0.1 &>/dev/null & until (: `+
			`</dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.02; done`, "")
	if status, page := c.send("/a.txt", "", "Host", old.PreviewHost); page != "workspace\n" {
		c.Errorf("the preview gave %d %s", status, page)
	}
}

// answer plays a model that sets x as it is told, and in a chat reads the note.
func answer(request llmtest.Request) llmtest.Reply {
	switch last := request.Messages[len(request.Messages)-1]; {
	case len(last.Results) > 0:
		return llmtest.Reply{Text: "the note says " + last.Results[0].Text}
	case strings.Contains(last.Text, "read the note"):
		return llmtest.Reply{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command": "cat note.txt"}`}}}
	case request.Schema == "reflection":
		return llmtest.JSON(map[string]string{"reflection": "x is wrong"})
	case strings.Contains(request.Text(), "Set x to 2."):
		return llmtest.Program("x = 2")
	}
	return llmtest.Program("x = 1")
}

func (old facts) checkAgents(c caller, model *llmtest.Server) {
	c.wantOutput("echo read the note | spaces chat --resume "+old.Chat, "the note says chatted")
	if history := model.Requests()[0].Text(); !strings.Contains(history, "It is noted.") {
		c.Errorf("the chat's history is: %s", history)
	}

	asked := len(model.Requests())
	c.sh(`printf %s "$1" >suite.yaml`, old.Suite)
	c.wantOutput("spaces eval --limit 2 --resume "+old.Eval+" suite.yaml", "first", "second", "2/2")
	if more := len(model.Requests()) - asked; more != 1 {
		c.Errorf("the evaluation asked %d times, with one problem left", more)
	}

	data[any](c, old.Unsolved+"/resume", "{}")
	c.send(old.Unsolved+"/events", "", "Accept", "text/event-stream") // it ends with the task
	task := data[protocol.Task](c, old.Unsolved, "")
	if task.Status != protocol.TaskVerified || len(task.Attempts) != 2 {
		c.Errorf("%s, resumed, is %+v", path.Base(old.Unsolved), task)
	}
}

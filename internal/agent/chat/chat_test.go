package chat

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/chat/terminal"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

var must = expecttest.Must

func newChat(t *testing.T, model llm.Model) (*Chat, *strings.Builder) {
	service, _ := sandboxtest.NewService(t, space.Options{Backend: nativetest.Backend(t)})
	created, err := service.Scratch(t.Context(), space.Caller{}, protocol.SpaceOptions{})
	must(t, err)
	shown := new(strings.Builder)
	return &Chat{
		Model: model, Tools: tool.Runner{Space: local.New(service, space.Caller{}).Wrap(created)},
		Conversation: New(datadir.Dir(t.TempDir())),
		Screen: &terminal.Screen{
			Out: shown, Notes: shown, Width: func() int { return 60 },
		}, Asker: NewAsker(nil, nil),
		Keep: func(context.Context) error { return nil },
	}, shown
}

func shell(command string) llmtest.Reply {
	return llmtest.Reply{Calls: []llmtest.Call{{Name: "run_shell", Arguments: fmt.Sprintf(`{"command": %q}`, command)}}}
}

func (c *Chat) wantTurn(t *testing.T, request, failure string) Outcome {
	t.Helper()
	outcome, err := c.Turn(t.Context(), request)
	if (err == nil) != (failure == "") || !strings.Contains(outcome.Error, failure) {
		t.Fatalf("%.40s: got %v, want %q", request, err, failure)
	}
	return outcome
}

// The scripted provider refuses a malformed history, so each turn that works vouches for those before it.
func TestBadRepliesRunNothingAndSpoilNoLaterTurn(t *testing.T) {
	for _, format := range llmtest.Formats {
		t.Run(format.String(), func(t *testing.T) {
			half := llmtest.Reply{
				Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command":"touch half`}}, CutOff: true,
			}
			closed, refused := shell("touch closed"), shell("touch refused")
			closed.CutOff, refused.Refused = true, true
			provider := llmtest.New(t, format,
				half, closed, half,
				llmtest.Reply{}, llmtest.Reply{}, llmtest.Reply{},
				refused,
				llmtest.Reply{Status: http.StatusBadRequest, Text: "no good"},
				shell("true"), llmtest.Reply{Status: http.StatusBadRequest, Text: "midway"},
				llmtest.Reply{Text: "```sh\ntouch fenced\n```"},
				shell("ls -A; printf '\\033[31m'"), llmtest.Reply{
					Reasoning: "pondering\x1b]0;title\a", Text: "done\x1b[31m",
				})
			c, shown := newChat(t, provider.Model(t))
			c.wantTurn(t, "cut off", "no usable tool call 3 times")
			c.wantTurn(t, "empty", "no usable reply 3 times")
			c.wantTurn(t, "refused", "refused")
			c.wantTurn(t, "poison", "no good")
			c.wantTurn(t, "fails later", "midway")
			c.wantTurn(t, "fenced", "")
			if got := c.wantTurn(t, "list", "").Calls[0].Result; got != "[exit code 0]" {
				t.Errorf("something ran: %q", got)
			}
			if got := fmt.Sprint(c.Conversation.Requests()); got != "[cut off fails later fenced list]" {
				t.Errorf("the history holds %s", got)
			}
			text := shown.String()
			if strings.ContainsAny(text, "\x1b\a") || !strings.Contains(text, "pondering") ||
				!strings.Contains(text, "╭─ run_shell ─") {
				t.Errorf("the screen shows %q", text)
			}
		})
	}
}

func TestATurnHasABoundOnItsSteps(t *testing.T) {
	provider := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		return llmtest.Reply{
			Calls: []llmtest.Call{
				{Name: "read_file", Arguments: fmt.Sprintf(`{"path": "none%d"}`, len(request.Messages))},
			},
		}
	})
	c, _ := newChat(t, provider.Model(t))
	if outcome := c.wantTurn(t, "loop", "stopped after 30 steps"); len(outcome.Calls) != maxSteps {
		t.Errorf("made %d calls", len(outcome.Calls))
	}
}

func TestATurnEndsWhenOneCallKeepsFailing(t *testing.T) {
	bad, good := shell("false"), shell("true")
	respaced := llmtest.Reply{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{ "command":"false" }`}}}
	provider := llmtest.New(t, llmtest.OpenAI, good, good, good, bad, bad,
		shell("exit 1"), bad, respaced, bad, bad, llmtest.Reply{Text: "done"})
	c, _ := newChat(t, provider.Model(t))
	if outcome := c.wantTurn(t, "loop", "same failing call 3 times"); len(outcome.Calls) != 9 {
		t.Errorf("made %d calls", len(outcome.Calls))
	}
	c.wantTurn(t, "once more", "")
}

func TestALongConversationStaysInsideTheContext(t *testing.T) {
	// This provider holds less than it is taken to, as a server with a small setting does.
	const realBytes = 5000
	var tooLong atomic.Int32
	var steps atomic.Int32
	provider := llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		if size := sizeOf(request.Messages) + tokens(request.System); size > 4096*3/4 {
			t.Errorf("a request of %d tokens", size)
		}
		switch {
		case len(request.Text()) > realBytes:
			tooLong.Add(1)
			return llmtest.Reply{Status: http.StatusBadRequest, Text: "the request exceeds the available context size"}
		case !strings.Contains(request.Text(), fmt.Sprint("request ", steps.Load()/8)):
			t.Errorf("the request itself was left out: %s", request.Text())
		}
		if steps.Add(1)%8 == 0 {
			return llmtest.Reply{Text: "done"}
		}
		return shell("yes some words | head -2000 # " + strings.Repeat("long ", 600))
	})
	endpoint := provider.Endpoint()
	endpoint.ContextTokens = 4096
	model, err := llm.Connect(endpoint)
	must(t, err)
	c, _ := newChat(t, model)
	for i := range 3 {
		c.wantTurn(t, fmt.Sprint("request ", i), "")
		c.wantTurn(t, strings.Repeat("word ", 9000), "too long")
	}
	if n := tooLong.Load(); n == 0 || n > maxShrinks {
		t.Errorf("%d requests were too long; want a few, and the size then remembered", n)
	}
	if got := len(c.Conversation.Messages); got != 3*16 {
		t.Errorf("%d messages are stored", got)
	}
}

func TestAConversationOpensOnceAndIsMendedAfterAKill(t *testing.T) {
	data := datadir.Dir(t.TempDir())
	calls := llm.Message{
		Role: llm.Assistant, Calls: []llm.ToolCall{
			{ID: "a", Name: "run_shell", Arguments: []byte("{}")},
			{ID: "b", Name: "run_shell", Arguments: []byte("{}")},
		},
	}
	whole := []llm.Message{
		{Role: llm.User, Text: "go"}, calls, {Role: llm.User, Results: []llm.ToolResult{{CallID: "a", Text: "ok"}}},
	}
	provider := llmtest.Func(t, llmtest.Anthropic,
		func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "fine"} })
	for kept := range whole {
		saved := New(data)
		saved.Messages = whole[:kept+1]
		must(t, saved.Save())
		if _, err := Open(data, saved.ID); err == nil || !strings.Contains(err.Error(), "open in another chat") {
			t.Errorf("a second opening: %v", err)
		}
		saved.Close()
		opened, err := Open(data, saved.ID)
		must(t, err)
		opened.Close()
		_, err = provider.Model(t).Generate(t.Context(), llm.Request{
			Messages: append(opened.Messages, llm.Message{Role: llm.User, Text: "again"}),
		})
		must(t, err)
	}

	all, err := List(data)
	must(t, err)
	must(t, os.WriteFile(all[0].dir.Path(conversationFile), []byte(`{"format": 2, "messages": 1}`), 0o600))
	if _, err := Open(data, all[0].ID); err == nil || !strings.Contains(err.Error(), "upgrade spaces") {
		t.Errorf("a newer format: %v", err)
	}
	if rest, err := List(data); len(rest) != 2 || err == nil {
		t.Errorf("listed %d, %v", len(rest), err)
	}
	if _, err := Open(data, idPrefix+"x/../"+all[1].ID); !errors.Is(err, ErrNotFound) {
		t.Errorf("an id with a path: %v", err)
	}
}

func TestEachHostIsAskedAboutOnceAndAFloodIsNot(t *testing.T) {
	var asked atomic.Int32
	thinking := make(chan struct{})
	asker := NewAsker(func(_ context.Context, question string) (bool, error) {
		asked.Add(1)
		<-thinking
		return strings.Contains(question, "h0.test"), nil
	}, nil)
	ask := asker.Hosts([]string{"known.test"})
	var answers []<-chan error
	for i := range 200 {
		answers = append(answers, ask(fmt.Sprintf("h%d.test", i/2)))
	}
	close(thinking)
	for i, answer := range answers {
		if err := <-answer; (err == nil) != (i < 2) {
			t.Errorf("connection %d: %v", i, err)
		}
	}
	if notes := asker.takeNotes(); asked.Load() != maxHostQuestions || len(notes) != 1 {
		t.Errorf("asked %d questions, and noted %q", asked.Load(), notes)
	}

	defer asker.beginTurn(t.Context(), func() {})()
	if <-ask("known.test") != nil || <-ask("h0.test") != nil ||
		<-ask("h1.test") == nil || asked.Load() != maxHostQuestions {
		t.Error("an answer was not remembered")
	}
	<-ask("h50.test")
	if asked.Load() != maxHostQuestions+1 {
		t.Error("a host from the flood cannot be asked about later")
	}
}

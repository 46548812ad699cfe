package solve_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// watchedSpaces are real ones, and note all that is sent to run in them.
type watchedSpaces struct {
	host.Host
	mu   sync.Mutex
	sent []string
	// warm says whether the last program started so.
	warm bool
}

func (w *watchedSpaces) Create(ctx context.Context, options protocol.SpaceOptions) (host.Space, error) {
	made, err := w.Host.Create(ctx, options)
	return watchedSpace{made, w}, err
}

type watchedSpace struct {
	host.Space
	all *watchedSpaces
}

func (s watchedSpace) Run(ctx context.Context, message protocol.Message, o space.Observer) (protocol.Run, error) {
	w := s.all
	w.mu.Lock()
	w.sent = append(w.sent, message.Operations[0].Command+message.Operations[0].Stdin)
	w.mu.Unlock()
	run, err := s.Space.Run(ctx, message, o)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.warm = len(run.Events) > 0 && run.Events[0].Warm
	return run, err
}

func (w *watchedSpaces) ran(code string) bool {
	return slices.ContainsFunc(w.sent, func(sent string) bool { return strings.Contains(sent, code) })
}

func newRunner(t *testing.T) (solve.Runner, *watchedSpaces) {
	t.Helper()
	dir, err := datadir.Open(machinetest.TempDir(t))
	must(t, err)
	owner, err := dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	service, err := space.New(t.Context(), space.Options{
		Backend: nativetest.Open(t, dir, owner), Dir: dir, Owner: owner,
	})
	must(t, err)
	t.Cleanup(func() {
		if left := service.Stats().Spaces; left != 0 {
			t.Errorf("%d spaces were left behind", left)
		}
		must(t, service.Close(context.Background()))
	})
	spaces := &watchedSpaces{Host: local.New(service, space.Caller{Admin: true})}
	return solve.Runner{Spaces: spaces, Timeout: longTimeout}, spaces
}

var must = expecttest.Must

func wantAll(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

var program = llmtest.Program

func reflection(text string) llmtest.Reply {
	return llmtest.JSON(map[string]string{"reflection": text})
}

// A script lists the replies for each step. The last one repeats.
type script map[string][]llmtest.Reply

func (s script) serve(t *testing.T) *llmtest.Server {
	var mu sync.Mutex
	asked := map[string]int{}
	return llmtest.Func(t, llmtest.OpenAI, func(request llmtest.Request) llmtest.Reply {
		mu.Lock()
		defer mu.Unlock()
		replies := s[request.Step()]
		asked[request.Step()]++
		if len(replies) == 0 {
			t.Errorf("the script has no %q", request.Step())
			return llmtest.Reply{Status: 400}
		}
		return replies[min(asked[request.Step()], len(replies))-1]
	})
}

// asked returns the text of each request for a step.
func asked(provider *llmtest.Server, step string) (texts []string) {
	for _, request := range provider.Requests() {
		if request.Step() == step {
			texts = append(texts, request.Text())
		}
	}
	return texts
}

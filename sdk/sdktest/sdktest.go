// Package sdktest holds what the tests of the TypeScript and Python SDKs share.
package sdktest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
)

// Tools returns the directory that holds node_modules/ and venv/, or skips the test.
func Tools(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("SPACES_TEST_TOOLS")
	if dir == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	return dir
}

// A Server is a real one, with a scripted model for its tasks. That model's every
// program is print(42), and it never answers a task that says "never answer".
type Server struct {
	*resttest.Server
}

// Start returns a server that stops when the test ends.
func Start(t testing.TB, options ...resttest.Option) Server {
	t.Helper()
	model := llmtest.Func(t, llmtest.OpenAI, answer).Model(t)
	withModel := resttest.WithTasks(func(options *tasks.Options) {
		options.Models = func(_ context.Context, engine *solve.Engine) error {
			engine.Model = model
			return nil
		}
	})
	return Server{resttest.Start(t, append(options, withModel)...)}
}

func answer(request llmtest.Request) llmtest.Reply {
	switch {
	case strings.Contains(request.Text(), "never answer"):
		return llmtest.Reply{Wait: make(chan struct{})}
	case request.Schema == "reflection":
		return llmtest.JSON(map[string]string{"reflection": "It printed the wrong thing."})
	}
	return llmtest.Program("print(42)")
}

// Env returns the environment of a program that uses the server under a new key
// called name, and so sees no other program's spaces. It can find no other server.
func (s Server) Env(t testing.TB, name string) []string {
	t.Helper()
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "AGENT_SPACES_")
	})
	return append(inherited, "AGENT_SPACES_BASE_URL="+s.URL,
		"AGENT_SPACES_API_KEY="+s.NewKey(t, name), "AGENT_SPACES_DATA_DIR="+t.TempDir())
}

// An Example is a fenced block of a Markdown file.
type Example struct {
	// Name is unique, and fit for a file or a subtest: README_12 begins at line 12 of README.md.
	Name string
	Code string
}

// Examples returns the blocks fenced as ```language in the Markdown file at path, with
// the default server's address replaced by this one's. A block is left out if more follows
// the language, as in ```ts in-space.
func (s Server) Examples(t testing.TB, path, language string) (examples []Example) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	address := strings.NewReplacer("http://localhost:3000", s.URL, "http://127.0.0.1:3000", s.URL)
	stem := strings.NewReplacer("../", "", ".md", "", "/", "_", "-", "_").Replace(filepath.ToSlash(path))
	lines := strings.Split(address.Replace(string(text)), "\n")
	for start, line := range lines {
		if line != "```"+language {
			continue
		}
		length := slices.Index(lines[start:], "```")
		if length < 0 {
			t.Fatalf("%s:%d: the block has no end", path, start+1)
		}
		examples = append(examples, Example{
			fmt.Sprint(stem, "_", start+1), strings.Join(lines[start+1:start+length], "\n") + "\n",
		})
	}
	return examples
}

package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/server/console"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/sdk/sdktest"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	console.Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileHasItsTypeAndAPolicyThatAllowsNoInlineScript(t *testing.T) {
	for path, mediaType := range map[string]string{
		"/": "text/html", "/console/assets/frame.html": "text/html", "/console/assets/lib/dom.js": "text/javascript",
		"/console/assets/style/base.css": "text/css", "/console/assets/icon.svg": "image/svg+xml",
	} {
		header := get(path, "").Header()
		policy := header.Get("Content-Security-Policy")
		if !strings.HasPrefix(header.Get("Content-Type"), mediaType) ||
			!strings.Contains(policy, "default-src 'none'; script-src 'self';") {
			t.Errorf("%s has %v", path, header)
		}
		framed := strings.HasSuffix(path, "frame.html")
		if framed != strings.HasPrefix(policy, "sandbox allow-scripts;") ||
			framed == strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("only the sandboxed page may be framed, but %s has %s", path, policy)
		}
		if again := get(path, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s was sent again, with %d", path, again.Code)
		}
	}
}

func TestNothingButTheConsolesFilesIsServed(t *testing.T) {
	for _, name := range []string{"", "lib", "lib/", "missing.js", "../console.go", "lib/../main.js"} {
		if got := get("/console/assets/"+name, ""); got.Code != http.StatusNotFound {
			t.Errorf("%q got %d", name, got.Code)
		}
	}
}

// mendOnce writes a program that fails, and after its reflection one that works.
func mendOnce(request llmtest.Request) llmtest.Reply {
	const reflection = "It divides by <b>zero</b>."
	switch {
	case request.Schema == "reflection":
		return llmtest.JSON(map[string]string{"reflection": reflection})
	case strings.Contains(request.Text(), reflection):
		return llmtest.Program("parts = 2\ntotal = 84\nprint(total // parts)")
	}
	return llmtest.Program("parts = 0\ntotal = 84\nprint(total / parts)")
}

func TestTheConsoleWorksInChromium(t *testing.T) {
	machinetest.Long(t)
	sdktest.Tools(t)
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on PATH")
	}
	model := llmtest.Func(t, llmtest.OpenAI, mendOnce).Model(t)
	server := resttest.Start(t, resttest.WithTasks(func(options *tasks.Options) {
		options.Models = func(_ context.Context, engine *solve.Engine) error {
			engine.Model = model
			return nil
		}
	}))
	visit := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "testdata/console.test.mjs")
	visit.Env = append(os.Environ(),
		"CHROMIUM="+chromium, "SERVER_URL="+server.URL,
		"SIGN_IN_LINK="+server.SignInLink(t), "API_KEY="+server.NewKey(t, "ada"))
	output, err := visit.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}

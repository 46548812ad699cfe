package llm_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// serveOllama plays an Ollama that gives each model 32768 tokens, and tells so only once it has loaded one.
func serveOllama(t *testing.T) (host string) {
	capabilities := map[string]string{
		"minilm:latest": `"embedding"`, "plain:1b": `"completion"`, "coder:latest": `"completion","tools"`,
		"big:cloud": `"completion","tools"`,
	}
	var loaded atomic.Value
	return strings.TrimPrefix(serve(t, func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Model, Prompt string }
		_ = json.NewDecoder(r.Body).Decode(&asked)
		if !strings.Contains(asked.Model, ":") {
			asked.Model += ":latest"
		}
		switch r.Method + " " + r.URL.Path {
		case "GET /api/tags":
			_, _ = io.WriteString(w, `{"models":[{"name":"minilm:latest"},{"name":"big:cloud","remote_host":"h"},
				{"name":"plain:1b"},{"name":"coder:latest"}]}`)
		case "POST /api/show":
			_, _ = fmt.Fprintf(w, `{"capabilities":[%s],
				"model_info":{"general.architecture":"llama","llama.context_length":131072}}`, capabilities[asked.Model])
		case "POST /api/generate":
			if asked.Prompt != "" || asked.Model == "big:cloud" {
				t.Errorf("Ollama was asked for %+v", asked)
			}
			loaded.Store(asked.Model)
			_, _ = io.WriteString(w, `{"response":"","done":true,"done_reason":"load"}`)
		case "GET /api/ps":
			// A copy of a model is listed under its original's name.
			_, _ = fmt.Fprintf(w, `{"models":[{"name":"other:1b","context_length":16384},
				{"name":"%s","context_length":32768}]}`, strings.Replace(fmt.Sprint(loaded.Load()), "copy", "coder", 1))
		default:
			t.Errorf("Ollama was sent %s %s", r.Method, r.URL.Path)
		}
	}), "http://")
}

func TestOllamaGivesAModelThatCanDoTheWork(t *testing.T) {
	settle(t, "OLLAMA_BASE_URL= OLLAMA_HOST="+serveOllama(t), "")
	for tools, want := range map[bool]string{false: "ollama/plain:1b", true: "ollama/coder:latest"} {
		if got := open(t, llm.Choice{Tools: tools}).Name(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for model, want := range map[string]string{"plain:1b": "cannot call tools", "minilm": "does not write text"} {
		_, err := llm.Open(t.Context(), llm.Choice{Model: model, Tools: true})
		wantLine(t, err, want)
	}
}

func TestOllamaIsAskedForItsContextAndNeverLeftToTruncate(t *testing.T) {
	host := serveOllama(t)
	for _, c := range []struct {
		model, setting, warning string
		want                    int
	}{
		{"coder", "", "", 32768}, {"coder", "8192", "", 8192}, {"big:cloud", "", "", 131072},
		{"coder", "65536", "OLLAMA_CONTEXT_LENGTH", 32768}, {"copy", "", "", 16384},
	} {
		settle(t, "OLLAMA_BASE_URL=http://"+host+" OLLAMA_HOST=ignored:x LLM_CONTEXT_TOKENS="+c.setting, "")
		var warning string
		model := open(t, llm.Choice{Model: c.model, Warn: func(text string) { warning = text }})
		if model.ContextTokens() != c.want || !strings.Contains(warning, c.warning) || c.warning == "" && warning != "" {
			t.Errorf("%+v gave %d tokens and the warning %q", c, model.ContextTokens(), warning)
		}
		_, err := model.Generate(t.Context(), ask(strings.Repeat("word ", c.want)))
		if !errors.Is(err, llm.ErrContextFull) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestAFileDoesNotChooseWhereOllamasKeyGoes(t *testing.T) {
	// With no address left, Ollama's default one would be asked, so a bad setting ends Open first.
	settle(t, "OLLAMA_BASE_URL= OLLAMA_API_KEY=secret LLM_REPLY_TOKENS=0", "OLLAMA_HOST="+serveOllama(t))
	var warning string
	_, err := llm.Open(t.Context(), llm.Choice{Warn: func(text string) { warning = text }})
	wantLine(t, err, "LLM_REPLY_TOKENS")
	wantParts(t, warning, "ignoring OLLAMA_HOST")
}

func TestOllamaGetsItsReasoningBack(t *testing.T) {
	url, last := rawCompletions(t, `{"role":"assistant","content":"","reasoning":"hm"}`,
		`{"tool_calls":[{"id":"a","index":0,"type":"function","function":{"name":"f","arguments":"{}"}}]}`)
	model := connect(t, llm.Endpoint{Provider: "ollama", Model: "m", BaseURL: url})
	generate(t, model, answered(t, ask("go"), generate(t, model, ask("go"))))
	wantParts(t, last.Load(), `"reasoning":"hm"`, "!reasoning_content")
}

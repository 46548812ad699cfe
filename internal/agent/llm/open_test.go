package llm_test

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

// settle leaves only the given variables and .env lines, and an address for Ollama at which there is none.
func settle(t *testing.T, variables, dotenv string) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "LLM_") || strings.HasSuffix(name, "_API_KEY") ||
			strings.HasSuffix(name, "_BASE_URL") || strings.HasSuffix(name, "_MODEL") ||
			name == "OLLAMA_HOST" || name == "OPENAI_API" || name == "ANTHROPIC_WORKSPACE_ID" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OLLAMA_BASE_URL", serve(t, http.NotFound))
	for pair := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	t.Chdir(t.TempDir())
	if err := os.WriteFile(".env", []byte(strings.ReplaceAll(dotenv, " ", "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, choice llm.Choice) llm.Model {
	t.Helper()
	model, err := llm.Open(t.Context(), choice)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func TestFlagsThenVariablesThenFilesChooseTheModel(t *testing.T) {
	for _, c := range []struct{ variables, dotenv, provider, model, want string }{
		{"GROQ_API_KEY=k CEREBRAS_API_KEY=k", "", "", "", "groq/openai/gpt-oss-120b"},
		{"GROQ_API_KEY=k LLM_MODEL=m", "ANTHROPIC_API_KEY=k GROQ_MODEL=file", "", "", "groq/m"},
		{"", "GOOGLE_API_KEY=k LLM_MODEL=any GOOGLE_MODEL=own", "", "", "google/own"},
		{"OPENAI_API_KEY=k GROQ_API_KEY=k", "LLM_PROVIDER=Groq LLM_MODEL=openai/m", "", "", "groq/openai/m"},
		{"OPENAI_API_KEY=k GROQ_API_KEY=k LLM_PROVIDER=openai", "", "", "groq/openai/m", "groq/openai/m"},
		{"OPENAI_API_KEY=k GROQ_API_KEY=k", "", "groq", "openai/m", "groq/openai/m"},
		{"GEMINI_API_KEY=k", "OPENAI_API_KEY=k", "", "", "google/gemini-flash-latest"},
		{"GROQ_API_KEY=k LLM_MODEL=m", "", "", "qwen/q", "groq/qwen/q"},
	} {
		settle(t, c.variables, c.dotenv)
		if got := open(t, llm.Choice{Provider: c.provider, Model: c.model}).Name(); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

func TestABadSettingIsNamedInOneLine(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                             "set ANTHROPIC_API_KEY",
		"LLM_PROVIDER=grok":                            "set LLM_PROVIDER",
		"LLM_PROVIDER=groq OPENAI_API_KEY=k":           "set GROQ_API_KEY",
		"LLM_PROVIDER=ollama":                          "set OLLAMA_BASE_URL",
		"OPENAI_BASE_URL=" + llmtest.Key:               "OPENAI_BASE_URL is not",
		"GROQ_API_KEY=“" + llmtest.Key + "”":           "GROQ_API_KEY holds",
		"GROQ_API_KEY=k LLM_CONTEXT_TOKENS=plenty":     "LLM_CONTEXT_TOKENS",
		"GROQ_API_KEY=k LLM_REPLY_TOKENS=0":            "LLM_REPLY_TOKENS",
		"GROQ_API_KEY=k LLM_TEMPERATURE=NaN":           "LLM_TEMPERATURE",
		"GEMINI_API_KEY=“k”":                           "GEMINI_API_KEY holds",
		"OPENAI_API_KEY=k OPENAI_API=chatty":           "responses or completions",
		"ANTHROPIC_API_KEY=k ANTHROPIC_WORKSPACE_ID=é": "ANTHROPIC_WORKSPACE_ID is not",
		"OLLAMA_BASE_URL= OLLAMA_HOST=127.0.0.1:99999": "OLLAMA_HOST is not",
	} {
		settle(t, variables, "")
		_, err := llm.Open(t.Context(), llm.Choice{})
		wantLine(t, err, want)
	}
}

func TestAKeyGoesOnlyWhereItsOwnerSentIt(t *testing.T) {
	const others = "OPENAI_API_KEY=secret OPENAI_ORG_ID=secret " +
		"OPENAI_CUSTOM_HEADERS=X-A:secret ANTHROPIC_AUTH_TOKEN=secret"
	url, last := rawCompletions(t, `{"content":"hi"}`)
	var warnings string
	choice := llm.Choice{Warn: func(text string) { warnings += text }}

	settle(t, others, "LLM_PROVIDER=groq GROQ_BASE_URL="+url+" GROQ_API_KEY=own$OPENAI_API_KEY")
	generate(t, open(t, choice), ask("go"))
	wantParts(t, last.Load(), "[Bearer own]", "!secret")
	wantParts(t, warnings, "GROQ_BASE_URL in a .env file")

	settle(t, others, "OPENAI_BASE_URL="+url)
	open(t, choice)
	wantParts(t, warnings, "ignoring OPENAI_BASE_URL")
}

func TestABaseURLNeedsNoKey(t *testing.T) {
	url, last := rawCompletions(t, `{"content":"hi"}`)
	settle(t, "OPENAI_BASE_URL="+url+" LLM_TEMPERATURE=0 LLM_CONTEXT_TOKENS=2000", "")
	generate(t, open(t, llm.Choice{}), ask("go"))
	wantParts(t, last.Load(), "!Authorization", `"temperature":0`, `"max_tokens":1000`)
	settle(t, "OPENAI_BASE_URL="+url+" LLM_REPLY_TOKENS=77", "")
	generate(t, open(t, llm.Choice{}), ask("go"))
	wantParts(t, last.Load(), `"max_tokens":77`)
}

func TestAnthropicIsSentNoTemperature(t *testing.T) {
	server := llmtest.New(t, llmtest.Anthropic, llmtest.Reply{Text: "hi"})
	settle(t, strings.Join(server.Env(), " "), "LLM_TEMPERATURE=0.5")
	var warning string
	generate(t, open(t, llm.Choice{Warn: func(text string) { warning = text }}), ask("go"))
	wantParts(t, warning, "LLM_TEMPERATURE")
	wantParts(t, server.Requests()[0].Body, "!temperature")
}

func TestTheScriptedProvidersVariablesLeadToIt(t *testing.T) {
	for _, format := range llmtest.Formats {
		variables := strings.Join(llmtest.New(t, format, llmtest.Reply{Text: "hi"}).Env(), " ")
		settle(t, variables, "")
		generate(t, open(t, llm.Choice{}), ask("go"))
		settle(t, strings.ReplaceAll(variables, llmtest.Key, ""), "")
		_, err := open(t, llm.Choice{}).Generate(t.Context(), ask("go"))
		wantLine(t, err, "set "+strings.ToUpper(format.Provider())+"_API_KEY")
	}
}

func TestGeminisOwnVariableGivesTheKey(t *testing.T) {
	url, last := rawCompletions(t, `{"content":"hi"}`)
	for _, c := range []struct{ variables, dotenv string }{
		{"GEMINI_API_KEY=right", "GOOGLE_API_KEY=wrong"},
		{"GEMINI_API_KEY=wrong GOOGLE_API_KEY=right", ""},
		{"", "GEMINI_API_KEY=right"},
	} {
		settle(t, c.variables+" GOOGLE_BASE_URL="+url, c.dotenv)
		generate(t, open(t, llm.Choice{}), ask("go"))
		wantParts(t, last.Load(), "[Bearer right]")
	}
	var warning string
	settle(t, "GEMINI_API_KEY=k", "GOOGLE_BASE_URL="+url)
	open(t, llm.Choice{Warn: func(text string) { warning = text }})
	wantParts(t, warning, "ignoring GOOGLE_BASE_URL")
}

func TestAKeyThatSpansWorkspacesNamesOne(t *testing.T) {
	server := llmtest.New(t, llmtest.Anthropic, llmtest.Reply{Text: "hi"})
	address, _ := url.Parse(server.Endpoint().BaseURL)
	variables := strings.Join(server.Env(), " ") + " ANTHROPIC_BASE_URL=" + serve(t,
		func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Anthropic-Workspace-Id") == "wrkspc_01" {
				httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
				return
			}
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, anthropicError("invalid_request_error",
				"anthropic-workspace-id is required when authenticating with an identity-linked API key; "+
					"send the id of the workspace this request acts in.", ""))
		})
	settle(t, variables, "")
	_, err := open(t, llm.Choice{}).Generate(t.Context(), ask("go"))
	wantLine(t, err, "set ANTHROPIC_WORKSPACE_ID")
	settle(t, variables, "ANTHROPIC_WORKSPACE_ID=wrkspc_01")
	generate(t, open(t, llm.Choice{}), ask("go"))
}

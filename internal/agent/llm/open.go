package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/config"
)

// A Choice is what the user asked for by flag. The variables settle the rest.
type Choice struct {
	// Provider, if set, makes Model a plain name, whatever slashes it holds.
	Provider string
	// Model is "name" or "provider/name", so Model.Name opens the same model again.
	Model string
	// Tools says that the model will have to call tools.
	Tools bool
	// Warn, if set, is told of settings that were ignored or may surprise.
	Warn func(string)
}

// An Endpoint is a model's whole configuration. What is zero comes from the provider's row.
type Endpoint struct {
	Provider, Model string
	BaseURL, APIKey string
	// API is OpenAI's alone: "responses" or "completions". Workspace is Anthropic's.
	API, Workspace string
	ContextTokens  int
	// ReplyTokens, unless zero, bounds every reply.
	ReplyTokens int
	Temperature *float64
	// Backoff is the wait before the first retry, where the server names none.
	Backoff time.Duration
	// Stall is how long the server may stay silent.
	Stall time.Duration

	// These are what to set when the model, the key or the address is wrong.
	modelVariable, keyVariable, urlVariable string
}

// Open finds a model from the choice, the environment and the .env files. Only
// Ollama is contacted, to learn what it has installed and to load the model.
func Open(ctx context.Context, choice Choice) (Model, error) {
	if choice.Warn == nil {
		choice.Warn = func(string) {}
	}
	if prefix, name, found := strings.Cut(choice.Model, "/"); found && choice.Provider == "" {
		if _, known := providerNamed(prefix); known {
			choice.Provider, choice.Model = prefix, name
		}
	}
	p, guessed, err := chooseProvider(choice.Provider)
	if err != nil {
		return nil, err
	}
	endpoint := Endpoint{Provider: p.name, Model: choice.Model}
	if err := endpoint.readCredentials(p, choice.Warn); err != nil {
		return nil, err
	}
	if err := endpoint.readModel(p); err != nil {
		return nil, err
	}
	if err := endpoint.readTuning(); err != nil {
		return nil, err
	}
	switch p.name {
	case "openai":
		endpoint.API, err = config.AgentVariable("OPENAI_API")
	case "anthropic":
		endpoint.Workspace, err = config.AgentVariable("ANTHROPIC_WORKSPACE_ID")
	}
	if err != nil {
		return nil, err
	}
	if p.api == messagesAPI && endpoint.Temperature != nil {
		choice.Warn("ignoring LLM_TEMPERATURE, which Anthropic does not take")
	}
	m, err := connect(endpoint)
	if err == nil && p.name == ollama {
		err = m.discoverOllama(ctx, choice, guessed)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// chooseProvider reports guessed when nothing at all is set, which leaves Ollama.
func chooseProvider(name string) (_ provider, guessed bool, err error) {
	origin := "--provider"
	if name == "" {
		origin = "LLM_PROVIDER"
		if name, err = config.AgentVariable(origin); err != nil {
			return provider{}, false, err
		}
	}
	if name != "" {
		p, known := providerNamed(name)
		if !known {
			return p, false, fmt.Errorf("unknown provider %q; set %s to one of %s", name, origin, providerNames())
		}
		return p, false, nil
	}
	// All of the real environment comes first, so that a file's key cannot displace the user's own.
	for _, read := range []func(string) (string, error){envVariable, config.AgentVariable} {
		for _, suffix := range []string{"API_KEY", "BASE_URL"} {
			for _, p := range providers {
				if p.name == ollama && suffix == "BASE_URL" {
					continue // It says where to look, should nothing else be set.
				}
				if name, _, err := firstSet(p.variables(suffix), read); name != "" {
					return p, false, err
				}
			}
		}
	}
	p, _ := providerNamed(ollama)
	return p, true, nil
}

// firstSet returns the first of the variables that a reader finds set or cannot read. The readers go in order too.
func firstSet(names []string, readers ...func(string) (string, error)) (name, text string, err error) {
	for _, read := range readers {
		for _, name := range names {
			if text, err := read(name); text != "" || err != nil {
				return name, text, err
			}
		}
	}
	return "", "", nil
}

func envVariable(name string) (string, error) { return strings.TrimSpace(os.Getenv(name)), nil }

func inEnvironment(name string) bool {
	text, _ := envVariable(name)
	return text != ""
}

func (e *Endpoint) readCredentials(p provider, warn func(string)) error {
	// LoadCredentials gives the error of a variable that cannot be read.
	keyVariable, _, _ := firstSet(p.variables("API_KEY"), envVariable, config.AgentVariable)
	keyVariable, urlVariable := cmp.Or(keyVariable, p.variable("API_KEY")), p.variable("BASE_URL")
	found, err := config.LoadCredentials(keyVariable, urlVariable)
	if err == nil && p.name == ollama && found.BaseURL == "" {
		ignored := found.Warning
		found, err = config.LoadCredentials(keyVariable, "OLLAMA_HOST")
		found.Warning = cmp.Or(ignored, found.Warning)
		if found.BaseURL != "" {
			urlVariable = "OLLAMA_HOST"
			found.BaseURL, err = ollamaURL(found.BaseURL)
		}
	}
	if err != nil {
		return err
	}
	if found.Warning != "" {
		warn(found.Warning)
	}
	if found.APIKey == "" && found.BaseURL == "" && p.name != ollama {
		return fmt.Errorf("no key for %s; set %s", p.name, keyVariable)
	}
	// A file may choose the provider, and so who reads the prompts. That must not pass unseen.
	if address, err := url.Parse(found.BaseURL); err == nil && address.Host != "" && !inEnvironment(urlVariable) {
		warn(fmt.Sprintf("sending prompts to %q, as %s in a .env file asks", address.Host, urlVariable))
	}
	e.APIKey, e.BaseURL, e.keyVariable, e.urlVariable = found.APIKey, found.BaseURL, keyVariable, urlVariable
	return nil
}

func (e *Endpoint) readModel(p provider) (err error) {
	if e.Model != "" {
		e.modelVariable = "--model or " + p.variable("MODEL")
		return nil
	}
	e.modelVariable, e.Model, err = firstSet(
		[]string{p.variable("MODEL"), "LLM_MODEL"}, envVariable, config.AgentVariable)
	return err
}

func (e *Endpoint) readTuning() error {
	text, err := config.AgentVariable("LLM_CONTEXT_TOKENS")
	if err != nil {
		return err
	}
	if text != "" {
		e.ContextTokens, err = strconv.Atoi(text)
		if err != nil || e.ContextTokens < 512 {
			return fmt.Errorf("LLM_CONTEXT_TOKENS is %q; set it to a whole number, 512 or more", text)
		}
	}
	if text, err = config.AgentVariable("LLM_REPLY_TOKENS"); err != nil {
		return err
	}
	if text != "" {
		e.ReplyTokens, err = strconv.Atoi(text)
		if err != nil || e.ReplyTokens < 1 {
			return fmt.Errorf("LLM_REPLY_TOKENS is %q; set it to a whole number, 1 or more", text)
		}
	}
	text, err = config.AgentVariable("LLM_TEMPERATURE")
	if text == "" {
		return err
	}
	if temperature, err := strconv.ParseFloat(text, 64); err == nil && temperature >= 0 && temperature <= 2 {
		e.Temperature = &temperature
		return nil
	}
	return fmt.Errorf("LLM_TEMPERATURE is %q; set it to a number from 0 to 2", text)
}

// Connect returns the model at an endpoint. It reads no variable and sends nothing.
func Connect(endpoint Endpoint) (Model, error) {
	m, err := connect(endpoint)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func connect(e Endpoint) (*model, error) {
	p, known := providerNamed(e.Provider)
	if !known {
		return nil, fmt.Errorf("unknown provider %q; set LLM_PROVIDER to one of %s", e.Provider, providerNames())
	}
	e.modelVariable = cmp.Or(e.modelVariable, p.variable("MODEL"))
	e.keyVariable = cmp.Or(e.keyVariable, p.variable("API_KEY"))
	e.urlVariable = cmp.Or(e.urlVariable, p.variable("BASE_URL"))
	address, err := url.Parse(strings.TrimRight(cmp.Or(e.BaseURL, p.baseURL), "/"))
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		// The value is left out, since it may be a key in the wrong place.
		return nil, fmt.Errorf("%s is not an address; set it to one like %s", e.urlVariable, p.baseURL)
	}
	if strings.ContainsFunc(e.APIKey, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s holds a space or a character that no key has; set it again", e.keyVariable)
	}
	if e.Workspace != "" && !isIdentifier(e.Workspace) {
		return nil, errors.New("ANTHROPIC_WORKSPACE_ID is not a workspace's id; set it to one that begins with wrkspc_")
	}
	// People write these addresses with and without the version.
	switch {
	case p.api == messagesAPI:
		address.Path = strings.TrimSuffix(address.Path, "/v1")
	case p.name == ollama:
		address.Path = strings.TrimSuffix(address.Path, "/v1") + "/v1"
	}
	p, known = p.at(address).withAPI(e.API)
	if !known {
		return nil, errors.New("OPENAI_API names no API; set it to responses or completions")
	}
	e.Model = cmp.Or(e.Model, p.model)
	e.Backoff, e.Stall = cmp.Or(e.Backoff, initialBackoff), cmp.Or(e.Stall, defaultStallTimeout)
	if e.Temperature == nil && p.temperature != 0 {
		e.Temperature = &p.temperature
	}
	return &model{endpoint: e, provider: p, address: address}, nil
}

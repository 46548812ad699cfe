package llm

import (
	"net/url"
	"strings"
)

// An api is a format of requests and replies.
type api int

const (
	completionsAPI api = iota
	messagesAPI
	responsesAPI
	// eitherOpenAI is chat completions, until the server asks for the Responses API.
	eitherOpenAI
)

// A provider is one row of the table. Its variables are its name in capitals,
// followed by _API_KEY, _BASE_URL and _MODEL.
type provider struct {
	name, baseURL, model string
	// contextTokens and replyTokens suit the default model.
	contextTokens, replyTokens int
	// temperature is sent unless it is zero, which leaves the choice to the provider.
	temperature float64

	// otherKey is a second variable that the provider's own SDKs read its key from.
	otherKey string

	api api
	// seesImages takes images in the results of calls.
	seesImages bool
	// completionTokens bounds a reply by max_completion_tokens, not max_tokens.
	completionTokens bool
	// strictSchemas takes only closed objects and a part of JSON Schema's keywords.
	strictSchemas bool
	// signedCalls refuses a history whose tool calls bear no thought signature.
	signedCalls bool
	// truncates drops the start of a request that is too long, and says nothing.
	truncates bool
}

const ollama = "ollama"

// providers is in the order in which keys are looked for. docs/models.md repeats it.
var providers = []provider{
	{
		name: "anthropic", baseURL: "https://api.anthropic.com", model: "claude-sonnet-5-5",
		contextTokens: 200_000, replyTokens: 16_384, api: messagesAPI, seesImages: true, strictSchemas: true,
	},
	{
		name: "openai", baseURL: "https://api.openai.com/v1", model: "gpt-5.4-mini",
		contextTokens: 272_000, replyTokens: 16_384, api: responsesAPI, seesImages: true,
		completionTokens: true, strictSchemas: true,
	},
	{
		name: "groq", baseURL: "https://api.groq.com/openai/v1", model: "openai/gpt-oss-120b",
		contextTokens: 131_072, replyTokens: 4096, completionTokens: true, strictSchemas: true,
	},
	{
		// Its default model is whichever is installed. Left alone, it samples at 1.0.
		name: ollama, baseURL: "http://127.0.0.1:11434/v1",
		contextTokens: 4096, replyTokens: 8192, temperature: 0.2, truncates: true,
	},
	{
		name: "openrouter", baseURL: "https://openrouter.ai/api/v1", model: "openai/gpt-oss-120b",
		contextTokens: 131_072, replyTokens: 8192, strictSchemas: true,
	},
	{
		name: "google", baseURL: "https://generativelanguage.googleapis.com/v1beta/openai",
		model: "gemini-flash-latest", otherKey: "GEMINI_API_KEY",
		contextTokens: 1_048_576, replyTokens: 16_384, signedCalls: true, seesImages: true,
	},
	{
		name: "cerebras", baseURL: "https://api.cerebras.ai/v1", model: "gpt-oss-120b",
		contextTokens: 65_536, replyTokens: 8192, completionTokens: true, strictSchemas: true,
	},
}

// at returns the row for a provider at another address. OPENAI_BASE_URL is how
// any server is named, llama.cpp for one, so little is assumed of it.
func (p provider) at(address *url.URL) provider {
	// OpenAI's regions are at names such as eu.api.openai.com.
	if p.name == "openai" && !strings.HasSuffix("."+strings.ToLower(address.Hostname()), ".api.openai.com") {
		p = provider{name: p.name, model: p.model, contextTokens: 32_768, replyTokens: 4096, api: eitherOpenAI}
	}
	p.baseURL = address.String()
	return p
}

// withAPI returns OpenAI's row for the API that OPENAI_API names.
func (p provider) withAPI(name string) (_ provider, known bool) {
	switch strings.ToLower(name) {
	case "responses":
		p.api, p.seesImages = responsesAPI, true
	case "completions":
		p.api = completionsAPI
	default:
		return p, name == ""
	}
	return p, true
}

// variables returns the names under which a setting is looked for, the first of which wins.
func (p provider) variables(suffix string) []string {
	if suffix == "API_KEY" && p.otherKey != "" {
		return []string{p.variable(suffix), p.otherKey}
	}
	return []string{p.variable(suffix)}
}

func (p provider) variable(suffix string) string { return strings.ToUpper(p.name) + "_" + suffix }

func providerNamed(name string) (provider, bool) {
	for _, p := range providers {
		if strings.EqualFold(p.name, name) {
			return p, true
		}
	}
	return provider{}, false
}

func providerNames() string {
	var names []string
	for _, p := range providers {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

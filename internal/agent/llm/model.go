package llm

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxTries       = 5
	initialBackoff = 500 * time.Millisecond
	// maxRetryAfter is the most that a Retry-After can hold a request back. Past it the user is told.
	maxRetryAfter = 2 * time.Minute
	// defaultStallTimeout lets a model on a few cores load, and then read a long prompt.
	defaultStallTimeout = 15 * time.Minute
)

//go:embed prompts/schema.txt
var schemaPrompt string

type model struct {
	endpoint Endpoint
	provider provider
	address  *url.URL
	// rejected holds the features that this server turned down, so that each costs one request.
	rejected sync.Map
}

// A feature is a part of a request that some servers and models reject, and that we can do without.
type feature string

const (
	nativeSchema feature = "a JSON schema"
	streamUsage  feature = "stream_options"
	thinking     feature = "thinking"
	// maxTokensField is the provider's choice of max_tokens or max_completion_tokens. If rejected, the other is sent.
	maxTokensField feature = "the name of the reply's bound"
)

// mentions are the words by which a server's refusal names a feature.
func (f feature) mentions() []string {
	switch f {
	case nativeSchema:
		return []string{
			"response_format", "response format", "output_config",
			"output format", "schema", "structured output", "grammar", "json",
		}
	case maxTokensField:
		return []string{"'max_tokens' is not supported", "max_completion_tokens"}
	default:
		return []string{string(f)}
	}
}

// An attempt is one request to the server and what has come back of it.
type attempt struct {
	*model
	draft
	request Request
	// used lists the features in the request.
	used []feature
}

func (a *attempt) uses(f feature) bool {
	_, rejected := a.rejected.Load(f)
	if !rejected {
		a.used = append(a.used, f)
	}
	return !rejected
}

// dropFeature gives up the feature that a refusal names, if it names one.
func (a *attempt) dropFeature(f *providerError) (feature, bool) {
	if !f.badRequest() || f.contextFull() {
		return "", false
	}
	for _, used := range a.used {
		if f.mentions(used.mentions()...) {
			a.rejected.Store(used, true)
			return used, true
		}
	}
	return "", false
}

func (m *model) Name() string { return m.provider.name + "/" + m.endpoint.Model }

func (m *model) ContextTokens() int {
	return cmp.Or(m.endpoint.ContextTokens, m.provider.contextTokens)
}

func (m *model) Generate(ctx context.Context, request Request) (Reply, error) {
	request, err := m.prepare(request)
	if err != nil {
		return Reply{}, err
	}
	for tries := 1; ; {
		a := attempt{model: m, request: request, draft: draft{stream: request.Stream}}
		err := a.run(ctx)
		if err == nil {
			return a.reply(), nil
		}
		if ctx.Err() != nil {
			return Reply{}, ctx.Err()
		}
		f, ok := errors.AsType[*providerError](err)
		if !ok {
			return Reply{}, m.errorf("%s: %v", m.Name(), err)
		}
		if dropped, ok := a.dropFeature(f); ok {
			request.Stream(Delta{Retry: fmt.Sprintf("the server does not take %s", dropped)})
			continue
		}
		wait := m.endpoint.Backoff << (tries - 1)
		wait += rand.N(wait/4 + 1)
		if f.retryAfter != nil {
			wait = *f.retryAfter
		}
		if !f.retryable() || tries == maxTries || wait > maxRetryAfter {
			return Reply{}, m.explain(f, tries)
		}
		request.Stream(Delta{
			Retry: fmt.Sprintf("%s; trying again in %s", m.clean(f.Error()), wait.Round(100*time.Millisecond)),
		})
		select {
		case <-time.After(wait):
			tries++
		case <-ctx.Done():
			return Reply{}, ctx.Err()
		}
	}
}

// prepare fills in a request's defaults.
func (m *model) prepare(request Request) (Request, error) {
	if request.Stream == nil {
		request.Stream = func(Delta) {}
	}
	if s := request.Schema; s != nil {
		// Said in words even where it is enforced: a grammar alone does not show a model what the fields mean.
		if message := fmt.Sprintf(schemaPrompt, s.Name, compact(s.JSON)); s.Last {
			request.Messages = withUserText(slices.Clone(request.Messages), message)
		} else {
			request.System = strings.TrimSpace(request.System + "\n\n" + message)
		}
	}
	request.MaxTokens = cmp.Or(m.endpoint.ReplyTokens, request.MaxTokens,
		min(m.provider.replyTokens, m.ContextTokens()/2))
	if m.provider.truncates {
		room := m.ContextTokens() - estimateTokens(request)
		if room < m.ContextTokens()/8 {
			return request, m.contextFull("Ollama would drop its start")
		}
		request.MaxTokens = min(request.MaxTokens, room)
	}
	return request, nil
}

// estimateTokens is rough, since only the server has the model's vocabulary.
func estimateTokens(request Request) int {
	const bytesPerToken, perMessage = 3.5, 16
	size := len(request.System)
	for _, tool := range request.Tools {
		size += perMessage + len(tool.Name) + len(tool.Description) + len(tool.Input)
	}
	for _, message := range request.Messages {
		size += perMessage + len(message.Text)
		for _, call := range message.Calls {
			size += perMessage + len(call.Name) + len(call.Arguments)
		}
		for _, result := range message.Results {
			size += perMessage + len(result.Text)
		}
	}
	return int(float64(size) / bytesPerToken)
}

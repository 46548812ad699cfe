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
	"sync/atomic"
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
	// lacking holds the keys of the features that this server does not have, so that each costs one request.
	lacking sync.Map
	// refusedNative holds the keys of the messages whose reasoning the server would not take back.
	refusedNative sync.Map
	// servedContext, unless zero, is the context that Ollama says it gives the model.
	servedContext atomic.Int64
}

// An attempt is one request to the server and what has come back of it.
type attempt struct {
	*model
	draft
	request Request
	// digest identifies the request's system prompt, tools and messages.
	digest string
	// used lists the features in the request.
	used []feature
	// dropped holds the features that earlier tries were refused, each true if the server called it unsupported.
	dropped map[feature]bool
}

func (m *model) Name() string { return m.provider.name + "/" + m.endpoint.Model }

func (m *model) SeesImages() bool { return m.provider.seesImages }

func (m *model) ContextTokens() int {
	if served := int(m.servedContext.Load()); served > 0 {
		return min(served, cmp.Or(m.endpoint.ContextTokens, served))
	}
	return cmp.Or(m.endpoint.ContextTokens, m.provider.contextTokens)
}

func (m *model) Generate(ctx context.Context, request Request) (Reply, error) {
	request, err := m.prepare(request)
	if err != nil {
		return Reply{}, err
	}
	dropped := map[feature]bool{}
	var discarded Usage // is billed too
	for tries := 1; ; {
		a := attempt{model: m, request: request, draft: draft{stream: request.Stream}, dropped: dropped}
		err := a.run(ctx)
		if err == nil {
			a.rememberDropped()
			reply := a.reply()
			reply.Usage.Add(discarded)
			return reply, nil
		}
		discarded.Add(a.boundedUsage())
		if ctx.Err() != nil {
			return Reply{Usage: discarded}, ctx.Err()
		}
		f, ok := errors.AsType[*providerError](err)
		if !ok {
			return Reply{Usage: discarded}, m.errorf("%s: %v", m.Name(), err)
		}
		if a.dropNative(f) {
			request.Stream(Delta{Retry: "the server does not take the earlier reasoning back"})
			continue
		}
		if refused, ok := a.dropFeature(f); ok {
			request.Stream(Delta{Retry: fmt.Sprintf("the server does not take %s", refused)})
			continue
		}
		wait := m.endpoint.Backoff << (tries - 1)
		wait += rand.N(wait/4 + 1)
		if f.retryAfter != nil {
			wait = *f.retryAfter
		}
		if !f.retryable() || tries == maxTries || wait > maxRetryAfter {
			return Reply{Usage: discarded}, m.explain(f, tries)
		}
		request.Stream(Delta{
			Retry: fmt.Sprintf("%s; trying again in %s", m.clean(f.Error()), wait.Round(100*time.Millisecond)),
		})
		select {
		case <-time.After(wait):
			tries++
		case <-ctx.Done():
			return Reply{Usage: discarded}, ctx.Err()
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
		room := m.ContextTokens() - m.estimateTokens(request)
		if room < m.ContextTokens()/8 {
			return request, m.contextFull("Ollama would drop its start")
		}
		request.MaxTokens = min(request.MaxTokens, room)
	}
	return request, nil
}

// estimateTokens is rough, since only the server has the model's vocabulary.
func (m *model) estimateTokens(request Request) int {
	const bytesPerToken, perMessage = 3.5, 16
	size := len(request.System)
	for _, tool := range request.Tools {
		size += perMessage + len(tool.Name) + len(tool.Description) + len(tool.Input)
	}
	for _, message := range request.Messages {
		size += perMessage + len(message.Text) + len(m.nativeOf(message).Reasoning)
		for _, call := range message.Calls {
			size += perMessage + len(call.Name) + len(call.Arguments)
		}
		for _, result := range message.Results {
			size += perMessage + len(result.Text) + len(result.Images)*int(ImageTokens*bytesPerToken)
		}
	}
	return int(float64(size) / bytesPerToken)
}

package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const ollamaTimeout = 10 * time.Second

type ollamaModel struct {
	Name          string `json:"name"`
	RemoteHost    string `json:"remote_host"`
	ContextLength int    `json:"context_length"`
	Details       struct {
		Family string `json:"family"`
	} `json:"details"`
}

// suitsDefault leaves out models that only embed, and those that run on someone else's machine.
func (o ollamaModel) suitsDefault() bool {
	return o.RemoteHost == "" && !strings.Contains(o.Name, "embed") && !strings.Contains(o.Details.Family, "bert")
}

// discoverOllama settles the model, as the newest one installed, and its context
// size, which Ollama tells only of a model that is loaded.
func (m *model) discoverOllama(ctx context.Context, guessed bool) error {
	installed, err := m.listOllama(ctx, "tags")
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && guessed:
		return fmt.Errorf("no model provider; set ANTHROPIC_API_KEY, OPENAI_API_KEY or another provider's key, "+
			"or start Ollama (none answers at %s; see OLLAMA_BASE_URL)", m.address.Host)
	case err != nil && m.endpoint.Model == "":
		return m.errorf("no Ollama answers at %s (%v); start it, or set OLLAMA_BASE_URL",
			m.address.Host, withoutURL(err))
	case err != nil:
		return nil // A proxy may pass on /v1 alone.
	case m.endpoint.Model == "":
		first := slices.IndexFunc(installed, ollamaModel.suitsDefault)
		if first < 0 {
			return fmt.Errorf(
				"the Ollama at %s has no model to chat with; get one with `ollama pull`, or set OLLAMA_MODEL",
				m.address.Host)
		}
		m.endpoint.Model = installed[first].Name
	}
	loaded, _ := m.listOllama(ctx, "ps")
	for _, o := range loaded {
		if o.ContextLength > 0 && (o.Name == m.endpoint.Model || o.Name == m.endpoint.Model+":latest") {
			m.provider.contextTokens = o.ContextLength
		}
	}
	return nil
}

func (m *model) listOllama(ctx context.Context, list string) ([]ollamaModel, error) {
	ctx, cancel := context.WithTimeout(ctx, ollamaTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.address.JoinPath("../api", list).String(), nil)
	if err != nil {
		return nil, err
	}
	if m.endpoint.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+m.endpoint.APIKey)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	var listing struct {
		Models []ollamaModel `json:"models"`
	}
	err = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&listing)
	return listing.Models, err
}

package llm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	ollamaTimeout = 10 * time.Second
	// ollamaLoadWait is how long Open waits for a model to load. A slower one's context is learned later.
	ollamaLoadWait = 20 * time.Second
	ollamaCloud    = "ollama.com"
)

// ollamaURL reads OLLAMA_HOST as Ollama's own client does. It is also where the server listens, so it may be
// 0.0.0.0 or a port alone. Without a scheme the port is 11434, and with one it is the scheme's.
func ollamaURL(text string) (string, error) {
	text = strings.TrimSpace(strings.Trim(text, `"'`))
	scheme, rest, hasScheme := strings.Cut(text, "://")
	port := ""
	switch {
	case text == ollamaCloud:
		return "https://" + ollamaCloud, nil
	case !hasScheme:
		scheme, rest, port = "http", text, "11434"
	}
	authority, path, _ := strings.Cut(rest, "/")
	host, given, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.Trim(authority, "[]")
	}
	port = cmp.Or(given, port, map[string]string{"http": "80", "https": "443"}[scheme])
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || scheme != "http" && scheme != "https" {
		return "", errors.New("OLLAMA_HOST is not an address; set it to one like 127.0.0.1:11434")
	}
	switch host {
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	return scheme + "://" + net.JoinHostPort(host, port) + "/" + path, nil
}

// An ollamaModel holds what /api/tags, /api/show and /api/ps say of a model.
type ollamaModel struct {
	Name          string         `json:"name"`
	RemoteHost    string         `json:"remote_host"`
	ContextLength int64          `json:"context_length"`
	Capabilities  []string       `json:"capabilities"`
	Info          map[string]any `json:"model_info"`
}

// lacks is false if the server does not say, as an old one or a proxy may not.
func (o ollamaModel) lacks(capability string) bool {
	return len(o.Capabilities) > 0 && !slices.Contains(o.Capabilities, capability)
}

// trainedContext is the most that the model can hold.
func (o ollamaModel) trainedContext() int64 {
	size, _ := o.Info[fmt.Sprint(o.Info["general.architecture"], ".context_length")].(float64)
	return int64(size)
}

type ollamaList struct {
	Models []ollamaModel `json:"models"`
}

// discoverOllama settles the model, checks what it can do, and learns its context.
func (m *model) discoverOllama(ctx context.Context, choice Choice, guessed bool) error {
	var installed ollamaList
	err := m.askOllama(ctx, "tags", "", &installed)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && guessed:
		return fmt.Errorf("no model provider; set ANTHROPIC_API_KEY, OPENAI_API_KEY or another provider's key, "+
			"or start Ollama (none answers at %s; see %s)", m.address.Host, m.endpoint.urlVariable)
	case err != nil && m.endpoint.Model == "":
		return m.errorf("no Ollama answers at %s (%v); start it, or set %s",
			m.address.Host, withoutURL(err), m.endpoint.urlVariable)
	case err != nil:
		return nil // A proxy may pass on /v1 alone.
	case m.endpoint.Model == "":
		m.endpoint.Model, err = m.defaultOllamaModel(ctx, installed.Models, choice.Tools)
		if err != nil {
			return err
		}
	}
	shown := m.showOllama(ctx, m.endpoint.Model)
	switch {
	case shown.lacks("completion"):
		return m.errorf("%s does not write text; set %s to a model that does", m.Name(), m.endpoint.modelVariable)
	case choice.Tools && shown.lacks("tools"):
		return m.cannotCallTools()
	}
	m.provider.seesImages = slices.Contains(shown.Capabilities, "vision")
	// A cloud model is not loaded here, and is given all of its context.
	if shown.RemoteHost != "" || m.address.Hostname() == ollamaCloud ||
		strings.HasSuffix(m.endpoint.Model, ":cloud") || strings.HasSuffix(m.endpoint.Model, "-cloud") {
		m.servedContext.Store(max(0, shown.trainedContext()))
		return ctx.Err()
	}
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		m.loadOllama(context.WithoutCancel(ctx)) // Ollama abandons a load whose client has left.
	}()
	select {
	case <-loaded:
	case <-time.After(ollamaLoadWait):
	case <-ctx.Done():
	}
	if asked := m.endpoint.ContextTokens; asked > m.ContextTokens() {
		choice.Warn(fmt.Sprintf("LLM_CONTEXT_TOKENS is %d, but Ollama gives %s only %d; "+
			"for more, start it with OLLAMA_CONTEXT_LENGTH", asked, m.endpoint.Model, m.ContextTokens()))
	}
	return ctx.Err()
}

// defaultOllamaModel is the newest that can do the work, and does not run on someone else's machine.
func (m *model) defaultOllamaModel(ctx context.Context, installed []ollamaModel, tools bool) (string, error) {
	for _, each := range installed {
		if each.RemoteHost != "" {
			continue
		}
		shown := m.showOllama(ctx, each.Name)
		embeds := shown.lacks("completion") || shown.Capabilities == nil && strings.Contains(each.Name, "embed")
		if !embeds && (!tools || !shown.lacks("tools")) {
			return each.Name, nil
		}
	}
	work := "writes text"
	if tools {
		work = "calls tools"
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf(
		"the Ollama at %s has no model that %s; get one with `ollama pull`, or set OLLAMA_MODEL", m.address.Host, work))
}

func (m *model) showOllama(ctx context.Context, name string) (shown ollamaModel) {
	_ = m.askOllama(ctx, "show", name, &shown) // The first request will say what is wrong with the model.
	return shown
}

// loadOllama learns the context by loading the model, which a request with no prompt does. The size depends on the
// GPU's memory, the server's variables and the Modelfile, and Ollama tells it only of a loaded model. One that another
// client has loaded may have a size of that client's, which our first request would replace.
func (m *model) loadOllama(ctx context.Context) {
	var running ollamaList
	if m.askOllama(ctx, "generate", m.endpoint.Model, new(struct{})) != nil ||
		m.askOllama(ctx, "ps", "", &running) != nil || len(running.Models) == 0 {
		return // The provider's row gives the size.
	}
	// Models that share their weights are listed under the name that was loaded first. The smallest size is then safe.
	found := slices.MinFunc(running.Models,
		func(a, b ollamaModel) int { return cmp.Compare(a.ContextLength, b.ContextLength) })
	for _, o := range running.Models {
		if strings.EqualFold(o.Name, m.endpoint.Model) || strings.EqualFold(o.Name, m.endpoint.Model+":latest") {
			found = o
		}
	}
	m.servedContext.Store(max(0, found.ContextLength))
}

// askOllama calls a route of Ollama's own API: a POST if it is about one model, else a GET.
func (m *model) askOllama(ctx context.Context, route, name string, into any) error {
	timeout := ollamaTimeout
	if route == "generate" {
		timeout = m.endpoint.Stall
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method, body := http.MethodGet, []byte(nil)
	if name != "" {
		method = http.MethodPost
		body, _ = json.Marshal(fields{"model": name}) // A string always encodes.
	}
	address := m.address.JoinPath("../api", route).String()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if m.endpoint.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+m.endpoint.APIKey)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(into)
}

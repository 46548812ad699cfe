package llm

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// ErrContextFull is a request that is too large for the model.
var ErrContextFull = errors.New("the request does not fit the model's context")

// ErrMisconfigured is a refused key, a spent quota, an unknown model or an address
// at which no model answers. Every other request would fail too.
var ErrMisconfigured = errors.New("the model's settings are wrong")

// misconfigured matches ErrMisconfigured, and has a message of its own.
type misconfigured struct{ error }

func (misconfigured) Is(target error) bool { return target == ErrMisconfigured }

// explain turns a providerError into one line that says what to do.
func (m *model) explain(f *providerError, tries int) error {
	message := m.clean(f.Error())
	switch {
	case f.contextFull():
		return m.contextFull(message)
	case f.moderated():
		return m.errorf("%s's moderation blocked the request; reword it (%s)", m.provider.name, message)
	case f.foreign && (f.status == http.StatusForbidden || f.status == http.StatusProxyAuthRequired):
		// It may go by what a request holds, so the next one may pass.
		return m.errorf("a proxy or firewall blocked the request to %s; check HTTPS_PROXY, %s and the network (%s)",
			m.address.Host, m.endpoint.urlVariable, message)
	}
	if advice := m.wrongSetting(f); advice != "" {
		return misconfigured{m.errorf("%s (%s)", advice, message)}
	}
	switch {
	case f.badRequest() && f.mentions("not support tools"):
		return m.cannotCallTools()
	case f.badRequest() && f.mentions("temperature"):
		return m.errorf("%s does not take that temperature; unset LLM_TEMPERATURE (%s)", m.Name(), message)
	case f.retryAfter != nil && *f.retryAfter > maxRetryAfter:
		return m.errorf("%s is busy; try again in %s (%s)", m.Name(), f.retryAfter.Round(time.Second), message)
	case tries > 1:
		return m.errorf("%s failed %d times: %s", m.Name(), tries, message)
	}
	return m.errorf("%s: %s", m.Name(), message)
}

// wrongSetting says what to change, if every other request would fail in the same way.
func (m *model) wrongSetting(f *providerError) string {
	name, host, e := m.provider.name, m.address.Host, m.endpoint
	forbidden, missing := f.status == http.StatusForbidden, f.status == http.StatusNotFound
	namesKey := f.hasKind("api_key") || f.mentions("api key") && !f.mentions("not have permission")
	refusedKey := f.status == http.StatusUnauthorized || (forbidden || f.badRequest()) && namesKey
	switch {
	case f.outOfQuota():
		return fmt.Sprintf("the quota or spending limit for %s is used up; "+
			"raise it with the provider, wait for it to reset, or choose another model", m.Name())
	case f.retryable():
		return ""
	case f.mentions("anthropic-workspace-id"), e.Workspace != "" && f.mentions("workspace") && !f.badRequest():
		return "set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use"
	case f.mentions("unsupported_country", "location is not supported", "in your region", "request not allowed"):
		return fmt.Sprintf("%s does not serve this region or network; choose another provider or model", name)
	case f.mentions("api.responses.write"):
		return "the key may not use the Responses API; give it that permission, or set OPENAI_API=completions"
	case forbidden && f.mentions("model"):
		return fmt.Sprintf("this account may not use %s; get access to it, or set %s", m.Name(), e.modelVariable)
	case (refusedKey || forbidden) && e.APIKey == "":
		return fmt.Sprintf("%s wants a key; set %s", host, e.keyVariable)
	case refusedKey:
		return fmt.Sprintf("%s refused the key; check %s", name, e.keyVariable)
	case forbidden:
		return fmt.Sprintf("%s does not permit this request; check the account's permissions there", name)
	case f.mentions("model") && (missing || f.badRequest() && f.mentions("not found", "not_found", "not exist",
		"not a valid model", "invalid model", "unknown model", "decommissioned")):
		return fmt.Sprintf("%s has no model %q; set %s", name, e.Model, e.modelVariable)
	case missing:
		return fmt.Sprintf("%s has no such route or model; check %s and %s", host, e.urlVariable, e.modelVariable)
	case f.unreachable(), f.status >= 200 && f.status < 400:
		return fmt.Sprintf("no model answers at %s; check %s", host, e.urlVariable)
	}
	return ""
}

func (m *model) cannotCallTools() error {
	return m.errorf("%s cannot call tools; set %s to a model that can", m.Name(), m.endpoint.modelVariable)
}

func (m *model) contextFull(detail string) error {
	return fmt.Errorf("%w: %w", ErrContextFull,
		m.errorf("%s is taken to hold %d tokens; shorten the request, or set LLM_CONTEXT_TOKENS to the real size (%s)",
			m.Name(), m.ContextTokens(), detail))
}

// errorf makes an error that holds no secret, and wraps nothing that might.
func (m *model) errorf(format string, arguments ...any) error {
	return errors.New(termtext.Line(m.redact(fmt.Sprintf(format, arguments...))))
}

// clean makes a short, safe line of what a server said.
func (m *model) clean(text string) string {
	return termtext.Line(shorten(strings.Join(strings.Fields(m.redact(text)), " ")))
}

func (m *model) redact(text string) string {
	password, _ := m.address.User.Password()
	for _, secret := range []string{m.endpoint.APIKey, password} {
		// Anything shorter is a placeholder, such as "x" or "ollama", and is found in ordinary words.
		if len(secret) >= 8 {
			text = strings.NewReplacer(secret, "[key]", url.QueryEscape(secret),
				"[key]", strings.ReplaceAll(secret, "/", `\/`), "[key]").Replace(text)
		}
	}
	return text
}

func shorten(text string) string {
	const most = 300
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// withoutURL drops the address from a client's error, since its query may hold a secret.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

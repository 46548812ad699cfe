package llm

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// ErrContextFull is a request that is too large for the model.
var ErrContextFull = errors.New("the request does not fit the model's context")

// ErrMisconfigured is a refused key, an unknown model or an address at which no
// model answers. Every other request would fail too.
var ErrMisconfigured = errors.New("the model's settings are wrong")

// misconfigured matches ErrMisconfigured, and has a message of its own.
type misconfigured struct{ error }

func (misconfigured) Is(target error) bool { return target == ErrMisconfigured }

// A providerError is a request that the server refused or did not finish. Its text is
// the server's and may hold the key, so it leaves the package only through clean.
type providerError struct {
	// status is zero where the server gave none.
	status        int
	kind, message string
	retryAfter    *time.Duration
	cause         error
}

func (f *providerError) Error() string {
	if f.status == 0 || f.status == http.StatusOK {
		return cmp.Or(f.message, "the server sent nothing")
	}
	return fmt.Sprintf("status %d: %s", f.status, cmp.Or(f.message, http.StatusText(f.status)))
}

// parseProviderError reads an error in the shapes that providers give it, in a body or in a stream.
func parseProviderError(body []byte) *providerError {
	var found any
	if json.Unmarshal(body, &found) != nil {
		return &providerError{message: string(body)}
	}
	if list, ok := found.([]any); ok && len(list) > 0 { // Google's
		found = list[0]
	}
	fields, _ := found.(map[string]any)
	if text, ok := fields["error"].(string); ok {
		return &providerError{message: text}
	}
	if inner, ok := fields["error"].(map[string]any); ok {
		fields = inner
	}
	message, _ := fields["message"].(string)
	f := &providerError{message: cmp.Or(message, string(body)), kind: fmt.Sprint(fields["type"], " ", fields["code"])}
	if metadata, ok := fields["metadata"].(map[string]any); ok && metadata["raw"] != nil { // OpenRouter's
		f.message += fmt.Sprint(": ", metadata["raw"])
	}
	code, _ := fields["code"].(float64)
	switch {
	case code >= 400 && code < 600:
		f.status = int(code)
	case f.mentions("tool_use_failed", "json_validate_failed"): // Groq's, when the model's output was malformed
	case f.mentions("invalid_request_error"):
		f.status = http.StatusBadRequest
	case f.mentions("authentication_error"):
		f.status = http.StatusUnauthorized
	}
	return f
}

func parseRetryAfter(header http.Header) *time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return new(time.Duration(min(seconds, 1e9) * float64(time.Second)))
	}
	if date, err := http.ParseTime(text); err == nil {
		return new(max(0, time.Until(date)))
	}
	return nil
}

func (f *providerError) mentions(phrases ...string) bool {
	text := strings.ToLower(f.kind + " " + f.message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (f *providerError) badRequest() bool {
	return f.status == http.StatusBadRequest || f.status == http.StatusUnprocessableEntity
}

func (f *providerError) contextFull() bool {
	return f.status == http.StatusRequestEntityTooLarge || f.status != http.StatusTooManyRequests && f.mentions(
		"context_length", "context length", "context size", "context window", "context limit",
		"prompt is too long", "input token count", "reduce the length")
}

// unreachable is an address at which trying again will find nothing either.
func (f *providerError) unreachable() bool {
	lookup, failed := errors.AsType[*net.DNSError](f.cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](f.cause)
	return failed && lookup.IsNotFound || untrusted ||
		errors.Is(f.cause, syscall.ECONNREFUSED) || errors.Is(f.cause, http.ErrSchemeMismatch)
}

// retryable reports whether the same request may yet succeed.
func (f *providerError) retryable() bool {
	if f.contextFull() || f.unreachable() || f.mentions("insufficient_quota") {
		return false
	}
	return f.status == 0 || f.status >= 500 || f.mentions("tool_use_failed") ||
		slices.Contains([]int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}, f.status)
}

// explain turns a providerError into one line that says what to do.
func (m *model) explain(f *providerError, tries int) error {
	p, message := m.provider, m.clean(f.Error())
	refusedKey := f.status == http.StatusUnauthorized ||
		f.status == http.StatusForbidden || f.badRequest() && f.mentions("api key")
	missing := f.status == http.StatusNotFound
	switch {
	case f.contextFull():
		return m.contextFull(message)
	case refusedKey && m.endpoint.APIKey == "":
		return misconfigured{m.errorf("%s wants a key; set %s (%s)", m.address.Host, p.variable("API_KEY"), message)}
	case refusedKey:
		return misconfigured{m.errorf("%s refused the key; check %s (%s)", p.name, p.variable("API_KEY"), message)}
	case f.mentions("model") &&
		(missing || f.badRequest() && f.mentions("not found", "not_found", "not exist",
			"not a valid model", "invalid model", "unknown model", "decommissioned")):
		return misconfigured{
			m.errorf("%s has no model %q; set %s (%s)", p.name, m.endpoint.Model, m.endpoint.modelVariable, message),
		}
	case f.badRequest() && f.mentions("not support tools"):
		return m.errorf("%s cannot call tools; set %s to a model that can", m.Name(), m.endpoint.modelVariable)
	case f.badRequest() && f.mentions("temperature"):
		return m.errorf("%s does not take that temperature; unset LLM_TEMPERATURE (%s)", m.Name(), message)
	case missing:
		return misconfigured{
			m.errorf("%s has no such route or model; check %s and %s (%s)",
				m.address.Host, p.variable("BASE_URL"), m.endpoint.modelVariable, message),
		}
	case f.unreachable(), f.status >= 200 && f.status < 400:
		return misconfigured{
			m.errorf("no model answers at %s; check %s (%s)", m.address.Host, p.variable("BASE_URL"), message),
		}
	case f.retryAfter != nil && *f.retryAfter > maxRetryAfter:
		return m.errorf("%s is busy; try again in %s (%s)", m.Name(), f.retryAfter.Round(time.Second), message)
	case tries > 1:
		return m.errorf("%s failed %d times: %s", m.Name(), tries, message)
	}
	return m.errorf("%s: %s", m.Name(), message)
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

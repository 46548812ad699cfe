package llm

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A providerError is a request that the server refused or did not finish. Its text is
// the server's and may hold the key, so it leaves the package only through clean.
type providerError struct {
	// status is zero where the server gave none.
	status int
	// kind holds the error's type and codes.
	kind, message string
	// foreign is an answer that is not JSON, and so not the API's own. final is the server's word not to retry.
	foreign, final bool
	retryAfter     *time.Duration
	cause          error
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
		return &providerError{message: string(body), foreign: true}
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
	f := &providerError{
		message: cmp.Or(message, string(body)),
		kind:    fmt.Sprint(fields["type"], " ", fields["code"], " ", fields["param"]),
	}
	if metadata, ok := fields["metadata"].(map[string]any); ok && metadata["raw"] != nil { // OpenRouter's
		f.message += fmt.Sprint(": ", metadata["raw"])
	}
	// An error inside a stream has no header to give its wait in.
	namesWait := regexp.MustCompile(`(?i)try again in ((?:[0-9.]+(?:ms|s|m|h))+)`)
	if found := namesWait.FindStringSubmatch(message); found != nil {
		f.retryAfter = parseDuration(found[1])
	}
	f.addDetails(fields["details"])
	code, _ := fields["code"].(float64)
	switch {
	case code >= 400 && code < 600:
		f.status = int(code)
	case f.hasKind("authentication_error"):
		f.status = http.StatusUnauthorized
	case f.hasKind("billing_error"):
		f.status = http.StatusPaymentRequired
	case f.hasKind("permission_error"):
		f.status = http.StatusForbidden
	case f.hasKind("rate_limit"):
		f.status = http.StatusTooManyRequests
	case f.hasKind("invalid_", "_policy", "image_", "data_residency"):
		f.status = http.StatusBadRequest
	}
	return f
}

// addDetails reads Anthropic's details, an object with a code, and Google's, a list with the wait and the quotas.
func (f *providerError) addDetails(details any) {
	switch details := details.(type) {
	case []any:
		for _, each := range details {
			f.addDetails(each)
		}
	case map[string]any:
		for _, name := range []string{"error_code", "reason", "quotaId"} {
			if code, ok := details[name].(string); ok {
				f.kind += " " + code
			}
		}
		if delay, ok := details["retryDelay"].(string); ok {
			f.retryAfter = parseDuration(delay)
		}
		f.addDetails(details["violations"])
	}
}

// parseDuration returns nil for no wait at all, since Google rounds its waits down to seconds.
func parseDuration(text string) *time.Duration {
	if wait, err := time.ParseDuration(text); err == nil && wait > 0 {
		return &wait
	}
	return nil
}

func parseRetryAfter(header http.Header) *time.Duration {
	if wait := parseDuration(header.Get("Retry-After-Ms") + "ms"); wait != nil {
		return wait
	}
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return new(time.Duration(min(seconds, 1e9) * float64(time.Second)))
	}
	if date, err := http.ParseTime(text); err == nil {
		return new(max(0, time.Until(date)))
	}
	return nil
}

func containsAny(text string, phrases []string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (f *providerError) hasKind(parts ...string) bool { return containsAny(f.kind, parts) }

func (f *providerError) mentions(phrases ...string) bool {
	return containsAny(f.kind+" "+f.message, phrases)
}

func (f *providerError) badRequest() bool {
	return f.status == http.StatusBadRequest || f.status == http.StatusUnprocessableEntity
}

func (f *providerError) contextFull() bool {
	if f.status == http.StatusTooManyRequests {
		return f.mentions("request too large") // It is over a whole minute's tokens, so no wait would help.
	}
	return f.status == http.StatusRequestEntityTooLarge || f.mentions(
		"context_length", "context length", "context size", "context window", "context limit",
		"prompt is too long", "input token count", "reduce the length")
}

// outOfQuota is a limit on money or on a day's use. The word "quota" proves nothing:
// Gemini and Cerebras use it for a minute's limit too.
func (f *providerError) outOfQuota() bool {
	switch {
	case f.status == http.StatusPaymentRequired,
		f.hasKind("insufficient_quota", "spend_limit", "usage_limit", "credit_balance", "billing_not_active"),
		f.hasKind("blocked_api_access"), // Groq's spending limit
		f.mentions("spend limit", "spending cap", "api usage limits", "credit balance", "key limit exceeded"):
		return true
	case f.status != http.StatusTooManyRequests:
		return false
	}
	// Gemini names a wait of seconds even for a day's quota, or for one of zero. Groq's wait is true.
	return f.hasKind("perday") || f.mentions("limit: 0,", "credits are depleted") ||
		f.retryAfter == nil && f.mentions("per day", "per-day")
}

func (f *providerError) moderated() bool {
	return (f.badRequest() || f.status == http.StatusForbidden) && (f.mentions("moderation", "was flagged") ||
		f.hasKind("content_policy", "content_filter", "bio_policy", "cyber_policy", "misalignment_policy"))
}

// malformedOutput is Groq's 400 for a model's output that it could not parse. The request itself is sound.
func (f *providerError) malformedOutput() bool {
	return f.hasKind("tool_use_failed", "output_parse_failed", "json_validate_failed")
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
	if f.final || f.contextFull() || f.unreachable() || f.outOfQuota() {
		return false
	}
	return f.status == 0 || f.status >= 500 || f.malformedOutput() ||
		slices.Contains([]int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}, f.status)
}

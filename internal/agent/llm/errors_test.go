package llm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

// A failure is an answer in a provider's own shape. With status 200, its body is one event of a stream.
type failure struct {
	provider     string
	status       int
	header, body string
}

func anthropicError(kind, message, code string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q,"details":{"error_code":%q}},"request_id":"r"}`,
		kind, message, code)
}

func openAIError(kind, code, message string) string {
	return fmt.Sprintf(`{"error":{"message":%q,"type":%q,"param":null,"code":%q}}`, message, kind, code)
}

func failedResponse(code, message string) string {
	return fmt.Sprintf(`{"type":"response.failed","response":{"status":"failed","error":{"code":%q,"message":%q}}}`,
		code, message)
}

func geminiQuota(quota string, limit int) string {
	return fmt.Sprintf(`[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":
"You exceeded your current quota.\n* Quota exceeded for metric: requests, limit: %d, model: gemini","details":[
{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":%q}]},
{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"37s"}]}}]`, limit, quota)
}

func cerebrasQuota(period string) string {
	return `{"message":"Tokens per ` + period + ` limit exceeded - too many tokens processed.",` +
		`"type":"too_many_tokens_error","param":"quota","code":"token_quota_exceeded"}`
}

// firstAnswer returns the notice of the first retry, or else the error, so that no test waits.
func (f failure) firstAnswer(t *testing.T) (retry string, err error) {
	endpoint := llm.Endpoint{Provider: f.provider, Model: "m", APIKey: llmtest.Key, Backoff: time.Second / 100}
	if f.provider == "openai" {
		endpoint.API = "responses"
	}
	endpoint.BaseURL = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if name, value, found := strings.Cut(f.header, ": "); found {
			w.Header().Set(name, value)
		}
		if f.status == http.StatusOK {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: "+f.body+"\n\n")
			return
		}
		w.WriteHeader(f.status)
		_, _ = io.WriteString(w, f.body)
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	request := askSchema(`{"type":"object","properties":{"a":{"type":"string"}}}`)
	request.Stream = func(delta llm.Delta) {
		retry = delta.Retry
		cancel()
	}
	_, err = connect(t, endpoint).Generate(ctx, request)
	return retry, err
}

func askSchema(schema string) llm.Request {
	request := ask("go")
	request.Schema = &llm.Schema{Name: "answer", JSON: []byte(schema)}
	return request
}

func TestAPassingFailureIsRetriedAfterTheProvidersWait(t *testing.T) {
	t.Parallel()
	const invalid = "invalid_request_error"
	for f, wait := range map[failure]string{
		{"google", 429, "", geminiQuota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", 10)}:                  "37s",
		{"anthropic", 429, "Retry-After: 9", anthropicError("rate_limit_error", "Slow down.", "ramp_limit_exceeded")}: "9s",
		{"anthropic", 529, "", anthropicError("overloaded_error", "Overloaded", "")}:                                  "0s",
		{"openai", 429, "Retry-After-Ms: 1500", openAIError("tokens", "rate_limit_exceeded", "Limit reached.")}:       "1.5s",
		{"openai", 200, "", failedResponse("rate_limit_exceeded", "Please try again in 11.2s. Visit")}:                "11.2s",
		{"openai", 200, "", `{"type":"error","code":"server_error","message":"An error occurred.","param":null}`}:     "0s",
		{"cerebras", 429, "Retry-After: 60", cerebrasQuota("minute")}:                                                 "1m0s",
		{"groq", 429, "Retry-After: 20", openAIError("tokens", "rate_limit_exceeded", "on tokens per day (TPD)")}:     "20s",
		{"groq", 400, "", openAIError(invalid, "output_parse_failed", "Parsing failed.")}:                             "0s",
		{"groq", 200, "", openAIError(invalid, "output_parse_failed", "Parsing failed.")}:                             "0s",
		{"groq", 400, "", openAIError(invalid, "tool_use_failed", "Failed to parse tool call arguments as JSON")}:     "0s",
		{"groq", 200, "", `{"choices":[{"delta":{},"finish_reason":"stop"}],"x_groq":{"error":"over_capacity"}}`}:     "0s",
	} {
		if retry, err := f.firstAnswer(t); !strings.HasSuffix(retry, "trying again in "+wait) {
			t.Errorf("%v gave the retry %q and %v, want a wait of %s", f, retry, err, wait)
		}
	}
}

func TestAFinalFailureIsNotRetriedAndSaysWhatItIs(t *testing.T) {
	t.Parallel()
	const invalid, limited, denied = "invalid_request_error", "rate_limit_error", "permission_error"
	google := func(code int, message string) string {
		return fmt.Sprintf(`[{"error":{"code":%d,"message":%q}}]`, code, message)
	}
	for _, c := range []struct {
		want     string
		is       error
		failures []failure
	}{
		{"spending limit", llm.ErrMisconfigured, []failure{
			{"anthropic", 429, "", anthropicError(limited, "Threshold crossed.", "enforced_spend_limit_reached")},
			{"anthropic", 429, "Retry-After: 5", anthropicError(limited, "Reached.", "contract_spend_limit_reached")},
			{"anthropic", 400, "", anthropicError(invalid, "You have reached your specified API usage limits.", "")},
			{"openai", 429, "", openAIError("insufficient_quota", "credit_balance_exhausted", "No credits.")},
			{"openai", 200, "", failedResponse("project_spend_limit_exceeded", "Reached.")},
			{"google", 429, "", geminiQuota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", 20)},
			{"google", 429, "", geminiQuota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", 0)},
			{"groq", 400, "", openAIError(invalid, "blocked_api_access", "Blocked.")},
			{"cerebras", 429, "", cerebrasQuota("day")},
			{"openrouter", 402, "", `{"error":{"code":402,"message":"Insufficient credits"}}`},
			{"openrouter", 403, "", `{"error":{"code":403,"message":"Key limit exceeded (total limit)"}}`},
			{"openrouter", 429, "", `{"error":{"code":429,"message":"Rate limit exceeded: free-models-per-day"}}`},
		}},
		{"this region", llm.ErrMisconfigured, []failure{
			{"openai", 403, "", openAIError("request_forbidden", "unsupported_country_region_territory", "No.")},
			{"anthropic", 403, "", `{"error":{"type":"forbidden","message":"Request not allowed"}}`},
			{"google", 400, "", google(400, "User location is not supported for the API use.")},
		}},
		{"get access to it", llm.ErrMisconfigured, []failure{
			{"openai", 403, "", openAIError(invalid, "model_not_found", "Project `p` does not have access to model `m`")},
			{"groq", 403, "", openAIError("permissions_error", "model_permission_blocked_org", "Blocked.")},
		}},
		{"account's permissions", llm.ErrMisconfigured, []failure{
			{"anthropic", 403, "", anthropicError(denied, "Your API key does not have permission to use it.", "")},
			{"anthropic", 403, "", anthropicError(denied, "Denied.", "ip_not_in_allowed_range")},
		}},
		{"refused the key", llm.ErrMisconfigured, []failure{
			{"google", 403, "", google(403, "Your API key was reported as leaked.")},
		}},
		{"OPENAI_API=completions", llm.ErrMisconfigured, []failure{
			{"openai", 401, "", openAIError(invalid, "", "Missing scopes: api.responses.write.")},
		}},
		{"moderation blocked", nil, []failure{
			{"openrouter", 403, "", `{"error":{"code":403,"message":"m requires moderation. Your input was flagged",` +
				`"metadata":{"reasons":["harassment"],"flagged_input":"go"}}}`},
			{"openai", 200, "", failedResponse("bio_policy", "Limited for safety reasons.")},
		}},
		{"a proxy or firewall", nil, []failure{
			{"groq", 403, "", "<html><title>Attention Required! | Cloudflare</title></html>"}, {"ollama", 403, "", ""},
		}},
		{"shorten the request", llm.ErrContextFull, []failure{
			{"openai", 200, "", failedResponse("context_length_exceeded", "Your input is too long.")},
			{"openai", 429, "", openAIError("tokens", "rate_limit_exceeded", "Request too large for m on tokens per min")},
		}},
		{"status 500", nil, []failure{
			{"anthropic", 500, "X-Should-Retry: false", anthropicError("api_error", "Internal server error", "")},
		}},
	} {
		for _, f := range c.failures {
			retry, err := f.firstAnswer(t)
			wantLine(t, err, c.want)
			if retry != "" || c.is != nil && !errors.Is(err, c.is) || c.is == nil && errors.Is(err, llm.ErrMisconfigured) {
				t.Errorf("%v gave the retry %q and %v, want %v", f, retry, err, c.is)
			}
		}
	}
}

func TestAReplyThatEndsForABadOrUnknownReasonIsDiscarded(t *testing.T) {
	t.Parallel()
	for format, reason := range map[llmtest.Format]string{
		llmtest.Anthropic: "schema_enforcement_failed",
		llmtest.OpenAI:    "function_call_filter: MALFORMED_FUNCTION_CALL",
		llmtest.Responses: "something_new",
	} {
		bad := llmtest.Reply{Text: "bad", Calls: []llmtest.Call{{Name: "f"}}, StopReason: reason}
		reply := generate(t, llmtest.New(t, format, bad, llmtest.Reply{Text: "good"}).Model(t), ask("go"))
		if reply.Text != "good" || len(reply.Calls) > 0 {
			t.Errorf("%s gave %+v", reason, reply)
		}
		if reply.Usage.OutputTokens != 2*llmtest.OutputTokens {
			t.Errorf("%s: the usage %+v is not that of both replies", reason, reply.Usage)
		}
		always := llmtest.Func(t, format, func(llmtest.Request) llmtest.Reply { return bad })
		_, err := always.Model(t).Generate(t.Context(), ask("go"))
		wantLine(t, err, reason)
	}
}

func TestA400ThatOnlyMentionsAFeatureDoesNotTurnItOff(t *testing.T) {
	t.Parallel()
	const first, second = `{"type":"object","properties":{"a":{}}}`, `{"type":"object","properties":{"b":{}}}`
	for _, c := range []struct {
		format                 llmtest.Format
		field, refusal, schema string
		refusals               int32
	}{
		{llmtest.Anthropic, "thinking", "messages.1.content.0: Invalid `signature` in `thinking` block", first, 1},
		{llmtest.Anthropic, "output_config", "Grammar compilation timed out.", first, 1},
		{llmtest.OpenAI, "response_format", "Failed to validate JSON. Please adjust your prompt.", first, 1},
		{llmtest.OpenAI, "response_format", "Invalid schema: 'oneOf' is not permitted.", second, 1},
		// The request fails without the feature too, so that was not the cause.
		{llmtest.Anthropic, "thinking", "thinking about this is not supported", first, 2},
	} {
		var count atomic.Int32
		server := llmtest.Func(t, c.format, func(llmtest.Request) llmtest.Reply {
			if count.Add(1) <= c.refusals {
				return llmtest.Reply{Status: http.StatusBadRequest, Text: c.refusal}
			}
			return llmtest.Reply{Text: "{}"}
		})
		model := server.Model(t)
		if _, err := model.Generate(t.Context(), askSchema(first)); (err != nil) != (c.refusals > 1) {
			t.Errorf("%s: %v", c.refusal, err)
		}
		generate(t, model, askSchema(c.schema))
		wantParts(t, server.Requests()[2].Body, `"`+c.field+`"`)
	}
}

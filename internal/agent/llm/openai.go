package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
)

// A completionChunk is the SDK's chunk with what other providers add to it, or send in another shape.
type completionChunk struct {
	Choices []struct {
		Delta        completionDelta `json:"delta"`
		FinishReason string          `json:"finish_reason"`
	} `json:"choices"`
	Usage *completionUsage `json:"usage"`
	Groq  struct {
		Usage *completionUsage `json:"usage"`
		Error string           `json:"error"`
	} `json:"x_groq"`
}

type completionDelta struct {
	Content          string            `json:"content"`
	Refusal          string            `json:"refusal"`
	Reasoning        string            `json:"reasoning"`
	ReasoningContent string            `json:"reasoning_content"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details"`
	Calls            []callDelta       `json:"tool_calls"`
}

type callDelta struct {
	Index    int    `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments should be a string, but some servers send the object itself.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

type completionUsage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// openAIOptions are for the SDK's services without its client, which would send OpenAI's variables to any provider.
func (a *attempt) openAIOptions(via *transport) []option.RequestOption {
	options := []option.RequestOption{
		option.WithBaseURL(a.address.String()), option.WithHTTPClient(via), option.WithMaxRetries(0),
	}
	if a.endpoint.APIKey != "" {
		options = append(options, option.WithAPIKey(a.endpoint.APIKey))
	}
	return options
}

func (a *attempt) streamCompletion(ctx context.Context, via *transport) error {
	service := openai.NewChatCompletionService(a.openAIOptions(via)...)
	stream := service.NewStreaming(ctx, a.completionRequest())
	defer stream.Close()
	var reasoningContent, reasoning strings.Builder
	var void error // is returned after the usage, which comes last
	refused := false
	for stream.Next() {
		var chunk completionChunk
		if err := json.Unmarshal([]byte(stream.Current().RawJSON()), &chunk); err != nil {
			return err
		}
		if chunk.Groq.Error != "" {
			return &providerError{message: chunk.Groq.Error}
		}
		if u := cmp.Or(chunk.Usage, chunk.Groq.Usage); u != nil {
			// Gemini counts its thinking in the total alone.
			a.usage = Usage{
				InputTokens: u.Prompt, CachedTokens: u.Details.Cached,
				OutputTokens: max(u.Completion, u.Total-u.Prompt),
			}
		}
		if len(chunk.Choices) == 0 {
			continue
		}
		delta := chunk.Choices[0].Delta
		if err := a.addDelta(delta); err != nil {
			return err
		}
		reasoningContent.WriteString(delta.ReasoningContent)
		reasoning.WriteString(delta.Reasoning)
		refused = refused || delta.Refusal != ""
		reason := chunk.Choices[0].FinishReason
		if reason == "" {
			continue
		}
		if refused {
			reason = "refusal"
		}
		void = cmp.Or(void, a.end(reason))
	}
	a.native.ReasoningContent = reasoningContent.String()
	if len(a.native.ReasoningContent)+len(a.native.ReasoningDetails) == 0 { // Either would repeat it.
		a.native.Reasoning = reasoning.String()
	}
	if sent, ok := errors.AsType[*ssestream.StreamError](stream.Err()); ok {
		return parseProviderError(sent.Event.Data)
	}
	return cmp.Or(void, stream.Err())
}

func (d *draft) addDelta(delta completionDelta) error {
	reasoning := cmp.Or(delta.ReasoningContent, delta.Reasoning)
	if err := d.grow(len(reasoning), len(delta.Content), len(delta.Refusal)); err != nil {
		return err
	}
	d.add(Delta{Reasoning: reasoning})
	d.addText(delta.Content + delta.Refusal)
	for _, detail := range delta.ReasoningDetails {
		if err := d.addReasoningDetail(detail); err != nil {
			return err
		}
	}
	for _, piece := range delta.Calls {
		d.addCall(piece)
		err := d.grow(len(piece.ID), len(piece.Function.Name), len(piece.Function.Arguments), len(piece.Extra))
		if err != nil {
			return err
		}
	}
	return nil
}

// addCall cannot go by the index alone: Gemini and older Ollama give every call the same.
func (d *draft) addCall(piece callDelta) {
	call := d.callAt(piece.Index)
	var arguments string
	if json.Unmarshal(piece.Function.Arguments, &arguments) != nil {
		arguments = string(piece.Function.Arguments)
	}
	if call == nil || call.endsBefore(piece, arguments) {
		call = &draftCall{index: piece.Index}
		d.calls = append(d.calls, call)
	}
	call.id, call.name = cmp.Or(call.id, piece.ID), cmp.Or(call.name, piece.Function.Name)
	call.arguments = append(call.arguments, arguments...)
	if len(piece.Extra) > 0 && string(piece.Extra) != "null" {
		call.extra = piece.Extra
	}
}

func (c *draftCall) endsBefore(piece callDelta, arguments string) bool {
	if piece.Function.Name == "" || c.name == "" {
		return false
	}
	return piece.Function.Name != c.name || piece.ID != "" && piece.ID != c.id ||
		strings.HasPrefix(arguments, "{") && json.Valid(c.arguments)
}

// A reasoningDetail is a block of OpenRouter's, which streams its text in pieces.
type reasoningDetail struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Format    string `json:"format,omitempty"`
	Index     int    `json:"index"`
	Text      string `json:"text,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Data      string `json:"data,omitempty"`
	Signature string `json:"signature,omitempty"`
}

func (d *draft) addReasoningDetail(text json.RawMessage) error {
	var piece reasoningDetail
	if err := json.Unmarshal(text, &piece); err != nil {
		return err
	}
	if details := d.native.ReasoningDetails; len(details) > 0 && piece.Data == "" {
		if last := &details[len(details)-1]; last.Type == piece.Type && last.Index == piece.Index {
			last.Text, last.Summary = last.Text+piece.Text, last.Summary+piece.Summary
			last.Signature = cmp.Or(piece.Signature, last.Signature)
			return d.grow(len(piece.Text), len(piece.Summary))
		}
	}
	d.native.ReasoningDetails = append(d.native.ReasoningDetails, piece)
	return d.grow(len(text))
}

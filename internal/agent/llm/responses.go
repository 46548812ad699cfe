package llm

import (
	"context"
	"errors"
	"slices"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"
)

// An outputItem is a part of a reply of OpenAI's Responses API: reasoning, a message or a call. OpenAI pairs
// reasoning with the item after it by their ids, so a reply's items go back all together, in order, or not at all.
type outputItem struct {
	Type      string   `json:"type"`
	ID        string   `json:"id"`
	Encrypted string   `json:"encrypted,omitempty"`
	Summary   []string `json:"summary,omitempty"`
	Text      string   `json:"text,omitempty"`
	Phase     string   `json:"phase,omitempty"`
}

// The types of outputItem.
const (
	reasoningItem = "reasoning"
	messageItem   = "message"
	callItem      = "function_call"
)

func (a *attempt) streamResponse(ctx context.Context, via *transport) error {
	service := responses.NewResponseService(a.openAIOptions(via)...)
	events := service.NewStreaming(ctx, a.responseRequest())
	defer events.Close()
	refused := false
	for events.Next() {
		event := events.Current()
		if err := a.grow(1, len(event.Delta)); err != nil {
			return err
		}
		var err error
		switch event.Type {
		case "response.output_item.added":
			a.startItem(int(event.OutputIndex), event.Item)
		case "response.output_text.delta":
			a.addText(event.Delta)
		case "response.refusal.delta":
			refused = true
			a.addText(event.Delta)
		case "response.reasoning_summary_part.added":
			if a.reasoning.Len() > 0 {
				a.add(Delta{Reasoning: "\n\n"})
			}
		case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
			a.add(Delta{Reasoning: event.Delta})
		case "response.function_call_arguments.delta":
			if call := a.callAt(int(event.OutputIndex)); call != nil {
				call.arguments = append(call.arguments, event.Delta...)
			}
		case "response.output_item.done":
			err = a.endItem(int(event.OutputIndex), event.Item)
		case "response.completed":
			err = a.endResponse(event.Response.Usage, "stop", refused)
		case "response.incomplete":
			err = a.endResponse(event.Response.Usage, event.Response.IncompleteDetails.Reason, refused)
		case "response.failed":
			err = parseProviderError([]byte(event.Response.Error.RawJSON()))
		case "error":
			err = parseProviderError([]byte(event.RawJSON()))
		}
		if err != nil {
			return err
		}
	}
	if sent, ok := errors.AsType[*ssestream.StreamError](events.Err()); ok {
		return parseProviderError(sent.Event.Data)
	}
	return events.Err()
}

func (d *draft) startItem(index int, item responses.ResponseOutputItemUnion) {
	switch {
	case item.Type == callItem:
		d.calls = append(d.calls, &draftCall{index: index, id: item.CallID, name: item.Name})
	case item.Type == messageItem && d.text.Len() > 0:
		d.addText("\n\n")
	}
}

// endItem keeps an item. Its encrypted reasoning is whole only now, and not when the item starts.
func (d *draft) endItem(index int, item responses.ResponseOutputItemUnion) error {
	kept := outputItem{Type: item.Type, ID: item.ID, Encrypted: item.EncryptedContent, Phase: string(item.Phase)}
	switch item.Type {
	case reasoningItem:
		for _, part := range item.Summary {
			kept.Summary = append(kept.Summary, part.Text)
		}
	case messageItem:
		for _, part := range item.Content {
			kept.Text += part.Text
		}
	case callItem:
		if d.callAt(index) == nil {
			d.startItem(index, item)
		}
		d.callAt(index).arguments = []byte(item.Arguments.OfString)
	default:
		return nil
	}
	d.native.Items = append(d.native.Items, kept)
	return d.grow(len(item.RawJSON()))
}

func (d *draft) endResponse(usage responses.ResponseUsage, reason string, refused bool) error {
	d.usage = Usage{
		InputTokens: int(usage.InputTokens), CachedTokens: int(usage.InputTokensDetails.CachedTokens),
		OutputTokens: int(usage.OutputTokens),
	}
	if refused {
		reason = "refusal"
	}
	if err := d.end(reason); err != nil {
		return err
	}
	items := d.native.Items
	for len(items) > 0 && items[len(items)-1].Type == reasoningItem {
		items = items[:len(items)-1] // OpenAI refuses reasoning that nothing follows.
	}
	// Without its content an item is only a reference, to what we asked OpenAI not to store.
	isReference := func(item outputItem) bool { return item.Type == reasoningItem && item.Encrypted == "" }
	if d.stop != Finished || slices.ContainsFunc(items, isReference) {
		items = nil
	}
	d.native.Items = items
	return nil
}

package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
)

// A thinkingBlock is reasoning that Anthropic signed, or sealed as Data.
type thinkingBlock struct {
	// Position is its place among the blocks of its message.
	Position  int    `json:"position"`
	Thinking  string `json:"thinking,omitempty"`
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

func (a *attempt) messagesRequest() anthropic.MessageNewParams {
	body := anthropic.MessageNewParams{Model: a.endpoint.Model, MaxTokens: int64(a.request.MaxTokens)}
	if a.endpoint.Workspace != "" {
		body.WorkspaceID = anthropic.String(a.endpoint.Workspace)
	}
	if a.uses(thinking) {
		body.Thinking.OfAdaptive = &anthropic.ThinkingConfigAdaptiveParam{
			Display: anthropic.ThinkingConfigAdaptiveDisplaySummarized,
		}
	}
	// The first mark caches the tools and the system prompt; the second, the conversation so far.
	cached := anthropic.NewCacheControlEphemeralParam()
	if a.request.System != "" {
		body.System = []anthropic.TextBlockParam{{Text: a.request.System, CacheControl: cached}}
	}
	for i, message := range a.request.Messages {
		blocks := a.contentBlocks(message)
		if i == len(a.request.Messages)-1 {
			*blocks[len(blocks)-1].GetCacheControl() = cached
		}
		turn := anthropic.NewUserMessage
		if message.Role == Assistant {
			turn = anthropic.NewAssistantMessage
		}
		body.Messages = append(body.Messages, turn(blocks...))
	}
	// Schemas go as they are, since the SDK's maps would lose the order of their properties.
	for _, tool := range a.request.Tools {
		body.Tools = append(body.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description),
			InputSchema: param.Override[anthropic.ToolInputSchemaParam](toolSchema(tool.Input)),
		}})
	}
	if a.request.Schema != nil {
		if schema, closed, _ := strictSchema(a.request.Schema.JSON); closed && a.uses(nativeSchema) {
			body.OutputConfig.Format.SetExtraFields(map[string]any{"schema": schema})
		}
	}
	return body
}

// contentBlocks returns at least one block, and the last is never reasoning.
func (a *attempt) contentBlocks(message Message) (blocks []anthropic.ContentBlockParamUnion) {
	for _, result := range message.Results {
		block := anthropic.NewToolResultBlock(result.CallID, orPlaceholder(result.Text), result.Failed)
		for _, image := range result.Images {
			block.OfToolResult.Content = append(block.OfToolResult.Content, anthropic.ToolResultBlockParamContentUnion{
				OfImage: anthropic.NewImageBlockBase64(image.MIMEType, image.encoded()).OfImage,
			})
		}
		if len(result.Images) > 0 {
			block.OfToolResult.IsError = anthropic.Bool(false) // Anthropic takes only text in a failed result.
		}
		blocks = append(blocks, block)
	}
	if strings.TrimSpace(message.Text) != "" || len(message.Results)+len(message.Calls) == 0 {
		blocks = append(blocks, anthropic.NewTextBlock(orPlaceholder(message.Text)))
	}
	for _, call := range message.Calls {
		blocks = append(blocks, anthropic.NewToolUseBlock(call.ID, call.Arguments, call.Name))
	}
	for _, thought := range a.nativeOf(message).Thinking {
		block := anthropic.NewThinkingBlock(thought.Signature, thought.Thinking)
		if thought.Data != "" {
			block = anthropic.NewRedactedThinkingBlock(thought.Data)
		}
		blocks = slices.Insert(blocks, max(0, min(thought.Position, len(blocks)-1)), block)
	}
	return blocks
}

// A blockPiece is the start of a block, or more of one.
type blockPiece struct{ text, thinking, signature, arguments string }

// streamMessage uses the SDK's service without its client, which would read variables and credential files of its own.
func (a *attempt) streamMessage(ctx context.Context, via *transport) error {
	options := []option.RequestOption{
		option.WithBaseURL(a.address.String()), option.WithHTTPClient(via), option.WithMaxRetries(0),
	}
	if a.endpoint.APIKey != "" {
		options = append(options, option.WithAPIKey(a.endpoint.APIKey))
	}
	service := anthropic.NewMessageService(options...)
	events := service.NewStreaming(ctx, a.messagesRequest())
	defer events.Close()
	var reason string
	var thought strings.Builder
	for events.Next() {
		var err error
		event := events.Current()
		switch event.Type {
		case "message_start":
			u := event.Message.Usage
			a.count(u.InputTokens+u.CacheCreationInputTokens, u.CacheReadInputTokens, u.OutputTokens)
		case "content_block_start":
			thought.Reset()
			err = a.startBlock(int(event.Index), event.ContentBlock, &thought)
		case "content_block_delta":
			more := event.Delta
			err = a.addPiece(int(event.Index), blockPiece{
				more.Text, more.Thinking, more.Signature, more.PartialJSON,
			}, &thought)
		case "message_delta":
			u := event.Usage
			a.count(u.InputTokens+u.CacheCreationInputTokens, u.CacheReadInputTokens, u.OutputTokens)
			reason = cmp.Or(string(event.Delta.StopReason), reason)
		case "message_stop":
			err = a.end(reason)
			a.native.Thinking = slices.DeleteFunc(a.native.Thinking,
				func(b thinkingBlock) bool { return b.Signature+b.Data == "" })
		}
		if err != nil {
			return err
		}
	}
	if sent, ok := errors.AsType[*anthropic.Error](events.Err()); ok {
		return parseProviderError([]byte(sent.RawJSON()))
	}
	return events.Err()
}

// count takes running totals, of which an event may give only some.
func (d *draft) count(uncached, cached, output int64) {
	d.usage.InputTokens = max(d.usage.InputTokens, int(uncached+cached))
	d.usage.CachedTokens = max(d.usage.CachedTokens, int(cached))
	d.usage.OutputTokens = max(d.usage.OutputTokens, int(output))
}

func (d *draft) startBlock(
	index int, block anthropic.ContentBlockStartEventContentBlockUnion, thought *strings.Builder,
) error {
	piece := blockPiece{text: block.Text, thinking: block.Thinking, signature: block.Signature}
	switch block.Type {
	case "tool_use":
		d.calls = append(d.calls, &draftCall{index: index, id: block.ID, name: block.Name})
		if input := compact(json.RawMessage(block.JSON.Input.Raw())); input != "{}" { // A proxy may send it whole.
			piece.arguments = input
		}
	case "thinking", "redacted_thinking":
		d.native.Thinking = append(d.native.Thinking, thinkingBlock{Position: index, Data: block.Data})
	}
	if err := d.grow(len(block.Data)); err != nil {
		return err
	}
	return d.addPiece(index, piece, thought)
}

// addPiece gathers the open block's reasoning in thought.
func (d *draft) addPiece(index int, piece blockPiece, thought *strings.Builder) error {
	err := d.grow(1, len(piece.text), len(piece.thinking), len(piece.signature), len(piece.arguments))
	if err != nil {
		return err
	}
	d.add(Delta{Reasoning: piece.thinking})
	d.addText(piece.text)
	if call := d.callAt(index); call != nil {
		call.arguments = append(call.arguments, piece.arguments...)
	}
	if blocks := d.native.Thinking; len(blocks) > 0 && blocks[len(blocks)-1].Position == index {
		thought.WriteString(piece.thinking)
		blocks[len(blocks)-1].Thinking = thought.String()
		blocks[len(blocks)-1].Signature += piece.signature
	}
	return nil
}

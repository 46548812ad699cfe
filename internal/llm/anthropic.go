package llm

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
)

// messagesVersion is the version of the API that the SDK in go.mod speaks. It takes no temperature.
const messagesVersion = "2026-10-21"

// A thinkingBlock is reasoning that Anthropic signed, or sealed as Data.
type thinkingBlock struct {
	// Position is its place among the blocks of its message.
	Position  int    `json:"position"`
	Thinking  string `json:"thinking,omitempty"`
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

func (a *attempt) messagesRequest() fields {
	body := fields{"model": a.endpoint.Model, "stream": true, "max_tokens": a.request.MaxTokens}
	if a.uses(thinking) {
		body["thinking"] = fields{"type": "adaptive", "display": "summarized"}
	}
	// The first mark caches the tools and the system prompt; the second, the conversation so far.
	cached := fields{"type": "ephemeral"}
	if a.request.System != "" {
		body["system"] = []fields{{"type": "text", "text": a.request.System, "cache_control": cached}}
	}
	var messages, tools []fields
	for i, message := range a.request.Messages {
		blocks := a.contentBlocks(message)
		if i == len(a.request.Messages)-1 {
			blocks[len(blocks)-1]["cache_control"] = cached
		}
		messages = append(messages, fields{"role": message.Role, "content": blocks})
	}
	body["messages"] = messages
	for _, tool := range a.request.Tools {
		tools = append(tools, fields{"name": tool.Name, "description": tool.Description, "input_schema": toolSchema(tool.Input)})
	}
	if tools != nil {
		body["tools"] = tools
	}
	if a.request.Schema != nil {
		if schema, closed, _ := strictSchema(a.request.Schema.JSON); closed && a.uses(nativeSchema) {
			body["output_config"] = fields{"format": fields{"type": "json_schema", "schema": schema}}
		}
	}
	return body
}

// contentBlocks returns at least one block.
func (a *attempt) contentBlocks(message Message) (blocks []fields) {
	for _, result := range message.Results {
		blocks = append(blocks, fields{"type": "tool_result", "tool_use_id": result.CallID, "content": orNothing(result.Text), "is_error": result.Failed})
	}
	if strings.TrimSpace(message.Text) != "" || len(message.Results)+len(message.Calls) == 0 {
		blocks = append(blocks, fields{"type": "text", "text": orNothing(message.Text)})
	}
	for _, call := range message.Calls {
		blocks = append(blocks, fields{"type": "tool_use", "id": call.ID, "name": call.Name, "input": call.Arguments})
	}
	if _, rejected := a.rejected.Load(thinking); rejected {
		return blocks
	}
	for _, thought := range a.nativeOf(message).Thinking {
		block := fields{"type": "thinking", "thinking": thought.Thinking, "signature": thought.Signature}
		if thought.Data != "" {
			block = fields{"type": "redacted_thinking", "data": thought.Data}
		}
		blocks = slices.Insert(blocks, max(0, min(thought.Position, len(blocks)-1)), block)
	}
	return blocks
}

type messageEvent struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Message struct {
		Usage messageUsage `json:"usage"`
	} `json:"message"`
	Block blockPiece   `json:"content_block"`
	Delta blockPiece   `json:"delta"`
	Usage messageUsage `json:"usage"`
}

// A blockPiece is the start of a block, or more of one.
type blockPiece struct {
	Type        string          `json:"type"`
	Text        string          `json:"text"`
	Thinking    string          `json:"thinking"`
	Signature   string          `json:"signature"`
	Data        string          `json:"data"`
	ID          string          `json:"id"`
	Name        string          `json:"name"`
	Input       json.RawMessage `json:"input"`
	PartialJSON string          `json:"partial_json"`
	StopReason  string          `json:"stop_reason"`
}

type messageUsage struct {
	Input        int `json:"input_tokens"`
	CacheWritten int `json:"cache_creation_input_tokens"`
	CacheRead    int `json:"cache_read_input_tokens"`
	Output       int `json:"output_tokens"`
}

func (a *attempt) readMessage(response *http.Response) error {
	events := ssestream.NewDecoder(response)
	var stop Stop
	var thought strings.Builder
	for events.Next() {
		data := events.Event().Data
		if strings.TrimSpace(string(data)) == "" {
			continue
		}
		var event messageEvent
		if err := json.Unmarshal(data, &event); err != nil {
			return err
		}
		var err error
		switch event.Type {
		case "error":
			return parseFailure(data)
		case "message_start":
			a.count(event.Message.Usage)
		case "content_block_start":
			thought.Reset()
			a.startBlock(event.Index, event.Block)
			err = a.addPiece(event.Index, event.Block, &thought)
		case "content_block_delta":
			err = a.addPiece(event.Index, event.Delta, &thought)
		case "message_delta":
			a.count(event.Usage)
			stop = stopFor(event.Delta.StopReason)
		case "message_stop":
			a.stop = stop
			a.native.Thinking = slices.DeleteFunc(a.native.Thinking, func(b thinkingBlock) bool { return b.Signature+b.Data == "" })
		}
		if err != nil {
			return err
		}
	}
	return events.Err()
}

func stopFor(reason string) Stop {
	switch reason {
	case "max_tokens", "model_context_window_exceeded", "pause_turn":
		return CutOff
	case "refusal":
		return Refused
	}
	return Finished
}

// count takes running totals, of which an event may give only some.
func (d *draft) count(u messageUsage) {
	d.usage.InputTokens = max(d.usage.InputTokens, u.Input+u.CacheWritten+u.CacheRead)
	d.usage.CachedTokens = max(d.usage.CachedTokens, u.CacheRead)
	d.usage.OutputTokens = max(d.usage.OutputTokens, u.Output)
}

func (d *draft) startBlock(index int, block blockPiece) {
	switch block.Type {
	case "tool_use":
		call := &draftCall{index: index, id: block.ID, name: block.Name}
		if compact(block.Input) != "{}" { // A proxy may send it whole.
			call.arguments = block.Input
		}
		d.calls = append(d.calls, call)
	case "thinking", "redacted_thinking":
		d.native.Thinking = append(d.native.Thinking, thinkingBlock{Position: index, Data: block.Data})
	}
}

// addPiece gathers the open block's reasoning in thought.
func (d *draft) addPiece(index int, piece blockPiece, thought *strings.Builder) error {
	err := d.grow(1, len(piece.Text), len(piece.Thinking), len(piece.Signature), len(piece.Data), len(piece.Input), len(piece.PartialJSON))
	if err != nil {
		return err
	}
	d.add(Delta{Reasoning: piece.Thinking})
	d.addText(piece.Text)
	for _, call := range d.calls {
		if call.index == index {
			call.arguments = append(call.arguments, piece.PartialJSON...)
		}
	}
	if blocks := d.native.Thinking; len(blocks) > 0 && blocks[len(blocks)-1].Position == index {
		thought.WriteString(piece.Thinking)
		blocks[len(blocks)-1].Thinking = thought.String()
		blocks[len(blocks)-1].Signature += piece.Signature
	}
	return nil
}

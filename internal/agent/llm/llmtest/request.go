package llmtest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// wireRequest has the fields of every format.
type wireRequest struct {
	Model        string
	System       []wireBlock
	Messages     []wireMessage
	Instructions string
	Input        []wireItem
	Include      []string
	Tools        []struct {
		Description string
		Parameters  map[string]any
		Name        string
		InputSchema map[string]any `json:"input_schema"`
		Function    struct {
			Name       string
			Parameters map[string]any
		}
	}
}

type wireMessage struct {
	Role, Reasoning  string
	ReasoningContent string `json:"reasoning_content"`
	Content          json.RawMessage
	CallID           string `json:"tool_call_id"`
	Calls            []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type wireBlock struct {
	Type, Text, ID, Name, Thinking, Signature string
	Content                                   json.RawMessage

	Input  json.RawMessage
	CallID string `json:"tool_use_id"`
	Failed bool   `json:"is_error"`
}

// parseContent reads text, or a list of parts, and counts the images among them.
func (r *Request) parseContent(content json.RawMessage) (text string, err error) {
	if content == nil || json.Unmarshal(content, &text) == nil {
		return text, nil
	}
	var parts []struct{ Type, Text string }
	err = json.Unmarshal(content, &parts)
	for _, part := range parts {
		text += part.Text
		if strings.Contains(part.Type, "image") {
			r.Images++
		}
	}
	return text, err
}

// sign binds thinking, as Anthropic does, to the request so far and to the block of thinking before it.
func (r *Request) sign(thinking string) string {
	prefix, _ := json.Marshal([]any{r.System, r.toolsSent, r.Messages, r.Images, r.lastSignature, thinking})
	return fmt.Sprintf("%s%x", r.account, sha256.Sum256(prefix))
}

func parseRequest(format Format, account string, body []byte) (Request, error) {
	var wire wireRequest
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	request := Request{
		Model: wire.Model, System: wire.Instructions, Body: body,
		account: account, include: wire.Include, toolsSent: wire.Tools,
	}
	if format == OpenAI && len(wire.Tools) > 0 && refusesCompletionTools(wire.Model) {
		return request, fmt.Errorf("function tools with reasoning_effort are not supported for %s in "+
			"/v1/chat/completions. To use function tools, use /v1/responses", wire.Model)
	}
	for _, block := range wire.System {
		request.System += block.Text
	}
	for _, tool := range wire.Tools {
		name, schema := tool.Function.Name, tool.Function.Parameters
		switch format {
		case Anthropic:
			name, schema = tool.Name, tool.InputSchema
		case Responses:
			name, schema = tool.Name, tool.Parameters
		}
		if schema["type"] != "object" || schema["properties"] == nil || lacksItems(schema) {
			return request, fmt.Errorf("the parameters of tool %q are not valid", name)
		}
		request.Tools = append(request.Tools, name)
	}
	add := request.addCompletionMessage
	if format == Anthropic {
		add = request.addBlocks
	}
	for _, message := range wire.Messages {
		if err := add(message); err != nil {
			return request, err
		}
	}
	if err := request.addItems(wire.Input); err != nil {
		return request, err
	}
	// Only the prompt has the name in every format.
	if _, rest, found := strings.Cut(request.Text(), `the schema named "`); found {
		request.Schema, _, _ = strings.Cut(rest, `"`)
	}
	return request, checkHistory(request.Messages)
}

func refusesCompletionTools(model string) bool {
	return strings.HasPrefix(model, "gpt-5.6") || strings.HasPrefix(model, "gpt-6")
}

func lacksItems(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, lacksItems)
	case map[string]any:
		for _, inner := range value {
			if lacksItems(inner) {
				return true
			}
		}
		return value["type"] == "array" && value["items"] == nil
	}
	return false
}

// addCompletionMessage gathers results, and the text after them, into one message.
func (r *Request) addCompletionMessage(wire wireMessage) error {
	text, err := r.parseContent(wire.Content)
	if err != nil {
		return err
	}
	if wire.Role == "system" {
		r.System += text
		return nil
	}
	role := llm.User
	if wire.Role == "assistant" {
		role = llm.Assistant
	}
	n := len(r.Messages)
	if n == 0 || role != llm.User || len(r.Messages[n-1].Results) == 0 || r.Messages[n-1].Text != "" {
		r.Messages = append(r.Messages, llm.Message{Role: role})
	}
	message := &r.Messages[len(r.Messages)-1]
	if wire.Role == "tool" {
		message.Results = append(message.Results, llm.ToolResult{CallID: wire.CallID, Text: text})
		return nil
	}
	message.Text = text
	if reasoning := cmp.Or(wire.Reasoning, wire.ReasoningContent); reasoning != "" {
		r.Reasoning = append(r.Reasoning, reasoning)
	}
	for _, call := range wire.Calls {
		message.Calls = append(message.Calls, llm.ToolCall{
			ID: call.ID, Name: call.Function.Name, Arguments: json.RawMessage(call.Function.Arguments),
		})
	}
	return nil
}

func (r *Request) addBlocks(wire wireMessage) error {
	var blocks []wireBlock
	if err := json.Unmarshal(wire.Content, &blocks); err != nil {
		return err
	}
	message := llm.Message{Role: llm.Role(wire.Role)}
	for i, block := range blocks {
		switch block.Type {
		case "text":
			message.Text += block.Text
			if strings.TrimSpace(block.Text) == "" {
				return errors.New("a text block is empty")
			}
		case "thinking":
			invalid := fmt.Sprintf("messages.%d.content.%d: Invalid `signature` in `thinking` block",
				len(r.Messages), i)
			switch {
			case !strings.HasPrefix(block.Signature, r.account):
				return errors.New(invalid)
			case block.Signature != r.sign(block.Thinking):
				return errors.New(invalid + ". The block is bound to a different conversation")
			}
			r.Reasoning, r.lastSignature = append(r.Reasoning, block.Thinking), block.Signature
		case "tool_use":
			message.Calls = append(message.Calls, llm.ToolCall{ID: block.ID, Name: block.Name, Arguments: block.Input})
		case "tool_result":
			text, err := r.parseContent(block.Content)
			if err != nil {
				return err
			}
			message.Results = append(message.Results,
				llm.ToolResult{CallID: block.CallID, Text: text, Failed: block.Failed})
		}
	}
	r.Messages = append(r.Messages, message)
	return nil
}

func checkHistory(messages []llm.Message) error {
	if len(messages) == 0 || messages[0].Role != llm.User || messages[len(messages)-1].Role != llm.User {
		return errors.New("the first and last messages must be the user's")
	}
	seen := map[string]bool{}
	var open []string
	for i, message := range messages {
		// The client sends "(empty)" for a blank message, which a real provider takes. A caller should not rely on it.
		text := strings.TrimSpace(message.Text)
		if (text == "" || text == "(empty)") && len(message.Calls)+len(message.Results) == 0 {
			return fmt.Errorf("message %d is empty", i)
		}
		for _, result := range message.Results {
			at := slices.Index(open, result.CallID)
			if at < 0 {
				return fmt.Errorf("message %d has a result for %q, which the message before does not call",
					i, result.CallID)
			}
			open = slices.Delete(open, at, at+1)
		}
		if len(open) > 0 {
			return fmt.Errorf("message %d has no result for call %q", i, open[0])
		}
		for _, call := range message.Calls {
			var arguments map[string]any
			if json.Unmarshal(call.Arguments, &arguments) != nil || arguments == nil {
				return fmt.Errorf("the arguments of call %q are not an object", call.ID)
			}
			if call.ID == "" || call.Name == "" || seen[call.ID] || message.Role != llm.Assistant {
				return fmt.Errorf(
					"message %d has a call that is not the assistant's, or has no name or no id of its own", i)
			}
			seen[call.ID] = true
			open = append(open, call.ID)
		}
	}
	return nil
}

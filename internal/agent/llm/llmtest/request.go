package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// wireRequest has the fields of both formats.
type wireRequest struct {
	Model    string
	System   []wireBlock
	Messages []wireMessage
	Tools    []struct {
		Name        string
		InputSchema map[string]any `json:"input_schema"`
		Function    struct {
			Name       string
			Parameters map[string]any
		}
	}
}

type wireMessage struct {
	Role    string
	Content json.RawMessage
	CallID  string `json:"tool_call_id"`
	Calls   []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type wireBlock struct {
	Type, Text, ID, Name, Thinking, Signature string
	Content                                   []struct{ Text string }

	Input  json.RawMessage
	CallID string `json:"tool_use_id"`
	Failed bool   `json:"is_error"`
}

func parseRequest(format Format, body []byte) (Request, error) {
	var wire wireRequest
	if err := json.Unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	request := Request{Model: wire.Model, Body: body}
	for _, block := range wire.System {
		request.System += block.Text
	}
	for _, tool := range wire.Tools {
		name, schema := tool.Function.Name, tool.Function.Parameters
		if format == Anthropic {
			name, schema = tool.Name, tool.InputSchema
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
	// Only the prompt has the name in both formats.
	if _, rest, found := strings.Cut(request.Text(), `the schema named "`); found {
		request.Schema, _, _ = strings.Cut(rest, `"`)
	}
	return request, checkHistory(request.Messages)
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
	var text string
	if err := json.Unmarshal(wire.Content, &text); err != nil && wire.Content != nil {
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
	for _, block := range blocks {
		switch block.Type {
		case "text":
			message.Text += block.Text
			if strings.TrimSpace(block.Text) == "" {
				return errors.New("a text block is empty")
			}
		case "thinking":
			if block.Signature != signature(block.Thinking) {
				return errors.New("a block does not match its signature")
			}
		case "tool_use":
			message.Calls = append(message.Calls, llm.ToolCall{ID: block.ID, Name: block.Name, Arguments: block.Input})
		case "tool_result":
			result := llm.ToolResult{CallID: block.CallID, Failed: block.Failed}
			for _, part := range block.Content {
				result.Text += part.Text
			}
			message.Results = append(message.Results, result)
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

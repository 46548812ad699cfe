package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent/llm"
)

// wireItem is an item of the Responses API's input.
type wireItem struct {
	Type, ID, Role, Name, Arguments string
	Content, Output                 json.RawMessage
	Summary                         []struct{ Text string }

	CallID    string `json:"call_id"`
	Encrypted string `json:"encrypted_content"`
}

// follower is the id of the item that came after the reasoning with this id.
func follower(id string) string { return strings.TrimPrefix(id, "rs_") + "_0" }

// addItems refuses what OpenAI does of a request whose earlier replies it has not stored.
func (r *Request) addItems(items []wireItem) error {
	for i, item := range items {
		if err := r.checkPair(items, i); err != nil {
			return err
		}
		switch item.Type {
		case "reasoning":
			r.Reasoning = append(r.Reasoning, strings.TrimPrefix(item.Encrypted, r.account))
		case "function_call":
			message := r.lastAssistant()
			message.Calls = append(message.Calls,
				llm.ToolCall{ID: item.CallID, Name: item.Name, Arguments: json.RawMessage(item.Arguments)})
		case "function_call_output":
			err := r.addCompletionMessage(wireMessage{Role: "tool", Content: item.Output, CallID: item.CallID})
			if err != nil {
				return err
			}
		default:
			if err := r.addCompletionMessage(wireMessage{Role: item.Role, Content: item.Content}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Request) lastAssistant() *llm.Message {
	if n := len(r.Messages); n == 0 || r.Messages[n-1].Role != llm.Assistant {
		r.Messages = append(r.Messages, llm.Message{Role: llm.Assistant})
	}
	return &r.Messages[len(r.Messages)-1]
}

func (r *Request) checkPair(items []wireItem, i int) error {
	item := items[i]
	// Only a reply that reasoned has "r" in its ids.
	_, tail, _ := strings.Cut(item.ID, "_")
	switch {
	case item.Type != "reasoning":
		followsReasoning := strings.HasPrefix(tail, "r") && strings.HasSuffix(tail, "_0")
		if followsReasoning && (i == 0 || follower(items[i-1].ID) != tail) {
			return fmt.Errorf("item '%s' of type '%s' was provided without its required 'reasoning' item",
				item.ID, item.Type)
		}
	case item.Summary == nil:
		return fmt.Errorf("missing required parameter: 'input[%d].summary'", i)
	case item.Encrypted == "":
		return fmt.Errorf("item with id '%s' not found. Items are not persisted when `store` is set to false", item.ID)
	case !strings.HasPrefix(item.Encrypted, r.account):
		return errors.New("invalid_encrypted_content: the encrypted content could not be verified")
	case i == len(items)-1 || !strings.HasSuffix(items[i+1].ID, "_"+follower(item.ID)):
		return fmt.Errorf("item '%s' of type 'reasoning' was provided without its required following item", item.ID)
	}
	return nil
}

func (s stream) response(reply Reply) {
	s.event("response.created", fields{"response": fields{"status": "in_progress", "error": nil, "output": []fields{}}})
	index, id := 0, strconv.Itoa(s.number)
	item := func(start, end fields, deltaType, content string) {
		s.event("response.output_item.added", fields{"output_index": index, "item": start})
		for _, piece := range pieces(content) {
			s.event(deltaType, fields{"output_index": index, "item_id": start["id"], "delta": piece})
		}
		maps.Copy(start, end)
		s.event("response.output_item.done", fields{"output_index": index, "item": start})
		index++
	}
	if reply.Reasoning != "" {
		id = "r" + id
		end := fields{"summary": []fields{{"type": "summary_text", "text": reply.Reasoning}}}
		if slices.Contains(s.request.include, "reasoning.encrypted_content") {
			end["encrypted_content"] = s.request.account + reply.Reasoning
		}
		item(fields{"type": "reasoning", "id": "rs_" + id, "summary": []fields{}, "encrypted_content": "partial"}, end,
			"response.reasoning_summary_text.delta", reply.Reasoning)
	}
	first := index
	nextID := func(prefix string) string { return fmt.Sprintf("%s_%s_%d", prefix, id, index-first) }
	if reply.Text != "" {
		phase, part, deltaType := "final_answer", fields{"type": "output_text", "text": reply.Text}, "output_text"
		if len(reply.Calls) > 0 {
			phase = "commentary"
		}
		if reply.Refused {
			part, deltaType = fields{"type": "refusal", "refusal": reply.Text}, "refusal"
		}
		item(fields{"type": "message", "id": nextID("msg"), "role": "assistant", "phase": phase, "content": []fields{}},
			fields{"content": []fields{part}}, "response."+deltaType+".delta", reply.Text)
	}
	for i, call := range reply.Calls {
		start := fields{
			"type": "function_call", "id": nextID("fc"), "call_id": s.callID(i), "name": call.Name, "arguments": "",
		}
		item(start, fields{"arguments": call.Arguments}, "response.function_call_arguments.delta", call.Arguments)
	}
	s.endResponse(reply)
}

func (s stream) endResponse(reply Reply) {
	end := fields{"status": "completed", "error": nil, "usage": fields{
		"input_tokens": InputTokens, "output_tokens": OutputTokens,
		"input_tokens_details": fields{"cached_tokens": CachedTokens},
	}}
	reply.Refused = reply.Refused && reply.Text == "" // A refusal in words completes the response.
	if reason := reply.reason("", "", "max_output_tokens", "content_filter"); reason != "" {
		end["status"], end["incomplete_details"] = "incomplete", fields{"reason": reason}
	}
	if reply.ErrorInStream != "" {
		end["status"], end["error"] = "failed", fields{"code": "server_error", "message": reply.ErrorInStream}
	}
	if !reply.Dropped {
		s.event(fmt.Sprint("response.", end["status"]), fields{"response": end})
	}
}

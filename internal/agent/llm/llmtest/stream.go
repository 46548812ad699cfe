package llmtest

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

type fields = map[string]any

// A stream writes one reply as server-sent events.
type stream struct {
	w io.Writer
	// number counts the requests before this one.
	number  int
	request Request
}

func (s stream) callID(i int) string { return fmt.Sprintf("call_%d_%d", s.number, i) }

// pieces cuts text small enough to split any tag, unless it is long.
func pieces(text string) (all []string) {
	for piece := range slices.Chunk([]rune(text), max(5, len(text)/40)) {
		all = append(all, string(piece))
	}
	return all
}

func (r Reply) reason(finished, called, cutOff, refused string) string {
	switch {
	case r.StopReason != "":
		return r.StopReason
	case r.CutOff:
		return cutOff
	case r.Refused:
		return refused
	case len(r.Calls) > 0:
		return called
	}
	return finished
}

func (s stream) data(value fields) {
	text, _ := json.Marshal(value)
	_, _ = fmt.Fprintf(s.w, "data: %s\n\n", text)
}

func (s stream) completion(reply Reply) {
	delta := func(delta fields) { s.data(fields{"choices": []fields{{"index": 0, "delta": delta}}}) }
	_, _ = io.WriteString(s.w, ": waiting\n\n")
	delta(fields{"role": "assistant", "content": nil})
	for _, piece := range pieces(reply.Reasoning) {
		delta(fields{"reasoning": piece})
	}
	for _, piece := range pieces(reply.Text) {
		delta(fields{"content": piece})
	}
	for i, call := range reply.Calls {
		delta(fields{
			"tool_calls": []fields{
				{
					"index": i, "id": s.callID(i), "type": "function",
					"function": fields{"name": call.Name, "arguments": ""},
				},
			},
		})
		for _, piece := range pieces(call.Arguments) {
			delta(fields{"tool_calls": []fields{{"index": i, "function": fields{"arguments": piece}}}})
		}
	}
	switch {
	case reply.ErrorInStream != "":
		s.data(errorBody(reply.ErrorInStream))
	case !reply.Dropped:
		s.data(fields{
			"choices": []fields{
				{
					"index": 0, "delta": fields{},
					"finish_reason": reply.reason("stop", "tool_calls", "length", "content_filter"),
				},
			},
		})
		s.data(fields{"choices": []fields{}, "usage": fields{
			"prompt_tokens": InputTokens, "completion_tokens": OutputTokens,
			"prompt_tokens_details": fields{"cached_tokens": CachedTokens},
		}})
		_, _ = io.WriteString(s.w, "data: [DONE]\n\n")
	}
}

func (s stream) event(kind string, value fields) {
	value["type"] = kind
	_, _ = fmt.Fprintf(s.w, "event: %s\n", kind)
	s.data(value)
}

func (s stream) message(reply Reply) {
	s.event("message_start", fields{"message": fields{"role": "assistant", "content": []fields{}, "usage": fields{
		"input_tokens": InputTokens - CachedTokens, "cache_read_input_tokens": CachedTokens, "output_tokens": 1,
	}}})
	s.event("ping", fields{})
	index := 0
	block := func(start fields, kind, field, content string) {
		s.event("content_block_start", fields{"index": index, "content_block": start})
		for _, piece := range pieces(content) {
			s.event("content_block_delta", fields{"index": index, "delta": fields{"type": kind, field: piece}})
		}
		if field == "thinking" {
			s.event("content_block_delta", fields{
				"index": index, "delta": fields{"type": "signature_delta", "signature": s.request.sign(content)},
			})
		}
		s.event("content_block_stop", fields{"index": index})
		index++
	}
	if reply.Reasoning != "" {
		block(fields{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", reply.Reasoning)
	}
	if reply.Text != "" {
		block(fields{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	for i, call := range reply.Calls {
		start := fields{"type": "tool_use", "id": s.callID(i), "name": call.Name, "input": fields{}}
		block(start, "input_json_delta", "partial_json", call.Arguments)
	}
	switch {
	case reply.ErrorInStream != "":
		s.event("error", errorBody(reply.ErrorInStream))
	case !reply.Dropped:
		reason := reply.reason("end_turn", "tool_use", "max_tokens", "refusal")
		s.event("message_delta", fields{
			"delta": fields{"stop_reason": reason}, "usage": fields{"output_tokens": OutputTokens},
		})
		s.event("message_stop", fields{})
	}
}

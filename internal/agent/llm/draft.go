package llm

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxCalls = 128
	// maxCountedTokens bounds what a server says that one call used, so that no sum overflows.
	maxCountedTokens = 1 << 30
)

// A draft is a reply as it comes in, in any format.
type draft struct {
	stream          func(Delta)
	text, reasoning strings.Builder
	tags            thinkFilter
	calls           []*draftCall
	native          native
	// stop is empty until the server says that the reply is whole.
	stop  Stop
	usage Usage
	size  int
}

type draftCall struct {
	index     int
	id, name  string
	arguments []byte
	extra     json.RawMessage
}

// stops gives the meaning of each reason for a reply's end, in any format.
var stops = map[string]Stop{
	"stop": Finished, "tool_calls": Finished, "function_call": Finished,
	"end_turn": Finished, "stop_sequence": Finished, "tool_use": Finished,
	"eos": Finished, "eos_token": Finished, // Together's and Hugging Face's
	"length": CutOff, "model_length": CutOff, "max_tokens": CutOff, "max_output_tokens": CutOff,
	"model_context_window_exceeded": CutOff, "pause_turn": CutOff, "max_messages": CutOff, "steered": CutOff,
	"content_filter": Refused, "refusal": Refused,
	// Gemini's, which a proxy may pass on.
	"safety": Refused, "recitation": Refused, "blocklist": Refused, "prohibited_content": Refused, "spii": Refused,
}

// end notes why the reply ended. A reason that is not in stops voids the reply, so the request is sent again.
// Such are Anthropic's schema_enforcement_failed, Gemini's function_call_filter and OpenRouter's error.
func (d *draft) end(reason string) error {
	name, _, _ := strings.Cut(strings.ToLower(reason), ":") // Gemini adds a detail.
	stop, known := stops[name]
	if !known {
		return &providerError{message: fmt.Sprintf("the server gave up on the reply, with the reason %q", reason)}
	}
	if d.stop == "" || stop != Finished {
		d.stop = stop
	}
	return nil
}

// callAt returns the latest call with that index, if there is one.
func (d *draft) callAt(index int) *draftCall {
	for _, call := range slices.Backward(d.calls) {
		if call.index == index {
			return call
		}
	}
	return nil
}

// grow adds to the draft's size, and fails once the reply is over its limits.
func (d *draft) grow(sizes ...int) error {
	for _, size := range sizes {
		d.size += size
	}
	if d.size > maxReplyBytes || len(d.calls) > maxCalls {
		return errTooLong
	}
	return nil
}

func (d *draft) addText(text string) { d.tags.write(text, d.add) }

func (d *draft) add(delta Delta) {
	if delta != (Delta{}) {
		d.text.WriteString(delta.Text)
		d.reasoning.WriteString(delta.Reasoning)
		d.stream(delta)
	}
}

func (d *draft) boundedUsage() Usage {
	usage := d.usage
	for _, count := range []*int{&usage.InputTokens, &usage.CachedTokens, &usage.OutputTokens} {
		*count = max(0, min(*count, maxCountedTokens))
	}
	return usage
}

// reply finishes the draft.
func (a *attempt) reply() Reply {
	a.tags.flush(a.add)
	text, stray := splitStrayThinking(a.text.String())
	reply := Reply{
		Message:   Message{Role: Assistant, Text: strings.TrimSpace(text)},
		Reasoning: strings.TrimSpace(a.reasoning.String() + stray),
		Stop:      a.stop,
		Usage:     a.boundedUsage(),
	}
	reply.Usage.Calls = 1
	if a.tags.closer != "" && reply.Stop == Finished && len(a.calls) == 0 {
		reply.Stop = Empty // It never stopped thinking.
	}
	a.repairCalls(&reply)
	if reply.Stop == Finished && reply.Text == "" && len(reply.Calls) == 0 {
		reply.Stop = Empty
	}
	reply.Native = a.encodeNative(reply)
	return reply
}

// repairCalls adds the calls to the reply, repaired so that any provider accepts them in a later request.
func (a *attempt) repairCalls(reply *Reply) {
	taken := map[string]bool{}
	for _, message := range a.request.Messages {
		for _, call := range message.Calls {
			taken[call.ID] = true
		}
	}
	a.native.CallExtras = map[string]json.RawMessage{}
	for _, sent := range a.calls {
		call := ToolCall{ID: sent.id, Name: sent.name}
		if taken[call.ID] || !isIdentifier(call.ID) {
			call.ID = "call_" + rand.Text()
		}
		taken[call.ID] = true
		call.Arguments, call.Broken = parseArguments(sent.arguments)
		if !isIdentifier(call.Name) {
			call.Name = "unknown"
			call.Broken = "The call names no tool, so it did not run. Use the exact name of a tool."
		}
		switch a.stop {
		case CutOff:
			call.Broken = "The reply was cut off, so this call did not run. Send it again, shorter or in parts."
		case Refused:
			call.Broken = "The reply was refused, so this call did not run."
		}
		if call.Broken != "" {
			call.Arguments = json.RawMessage("{}")
		}
		if len(sent.extra) > 0 {
			a.native.CallExtras[call.ID] = sent.extra
		}
		reply.Calls = append(reply.Calls, call)
	}
}

func parseArguments(sent []byte) (arguments json.RawMessage, broken string) {
	sent = bytes.TrimSpace(sent)
	switch {
	case len(sent) == 0 || string(sent) == "null":
		return json.RawMessage("{}"), ""
	case sent[0] != '{' || !json.Valid(sent) || !utf8.Valid(sent):
		return nil, "The arguments are not one whole JSON object, so the call did not run. Send it again."
	}
	return sent, ""
}

// isIdentifier reports whether every format takes text as the id or the name of a call.
func isIdentifier(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return text != "" && len(text) <= 64 && strings.Trim(text, allowed) == ""
}

// orPlaceholder stands in for blank text, which providers reject.
func orPlaceholder(text string) string {
	if strings.TrimSpace(text) == "" {
		return "(empty)"
	}
	return text
}

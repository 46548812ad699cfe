package chat

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/tool"
)

const (
	noticeStart, noticeEnd = "[Notice from the sandbox: ", "]\n\n"
	// shortenedBytes is what stays of each text in an old step, once the context is full.
	shortenedBytes = 400
	// maxImages is the most that Anthropic takes in a request at their full size.
	maxImages = 20
	// maxImageBytes, as base64, leaves room for the text in the 20 MB that Gemini takes for a request.
	maxImageBytes = 10_000_000
)

func withNotice(notice, request string) string {
	if notice == "" {
		return request
	}
	return noticeStart + notice + noticeEnd + request
}

func isRequest(message llm.Message) bool { return message.Role == llm.User && message.Text != "" }

// Requests returns what the user has asked, oldest first.
func (c *Conversation) Requests() (requests []string) {
	for _, message := range c.Messages {
		text := message.Text
		if strings.HasPrefix(text, noticeStart) {
			_, text, _ = strings.Cut(text, noticeEnd)
		}
		if isRequest(message) {
			requests = append(requests, text)
		}
	}
	return requests
}

// repairHistory closes a turn that was cut short. Each call gets a result, and the
// last message is the assistant's, since some models require that roles alternate.
func repairHistory(history []llm.Message) []llm.Message {
	if len(history) == 0 {
		return history
	}
	if len(history[len(history)-1].Calls) > 0 {
		history = append(history, llm.Message{Role: llm.User})
	}
	last := &history[len(history)-1]
	if last.Role == llm.Assistant {
		return history
	}
	if len(history) > 1 {
		calls := history[len(history)-2].Calls
		for _, call := range calls[min(len(last.Results), len(calls)):] {
			last.Results = append(last.Results, llm.ToolResult{
				CallID: call.ID, Failed: true,
				Text: "The chat was stopped before this call had a result. It may have run in part or in full.",
			})
		}
	}
	return append(history, llm.Message{Role: llm.Assistant, Text: "(I was stopped before I could finish.)"})
}

// tokens errs on the high side. Digits and marks are often a token each.
func tokens(text string) int {
	twelfths := 0
	for _, r := range text {
		switch {
		case r > unicode.MaxASCII:
			twelfths += 16
		case unicode.IsLetter(r) || r == ' ':
			twelfths += 3
		case unicode.IsDigit(r):
			twelfths += 12
		default:
			twelfths += 9
		}
	}
	return twelfths/12 + 1
}

func sizeOf(messages []llm.Message) (size int) {
	const framing = 12
	for _, message := range messages {
		size += framing + tokens(message.Text) + len(message.Native)/4
		for _, call := range message.Calls {
			size += 2*framing + tokens(string(call.Arguments))
		}
		for _, result := range message.Results {
			size += framing + tokens(result.Text) + len(result.Images)*llm.ImageTokens
		}
	}
	return size
}

// forgetImages bounds the images of a history, in memory as in a request. Past a bound the oldest go until half of
// it is left, so that the start of the request, which the provider caches, changes rarely. Those of the last
// message have not been seen yet, and go only as far as they must.
func forgetImages(history []llm.Message) {
	count, size := 0, 0
	for _, message := range history {
		for _, result := range message.Results {
			for _, image := range result.Images {
				count, size = count+1, size+len(image.Data)
			}
		}
	}
	over := func(divisor int) bool { return count > maxImages/divisor || size > maxImageBytes/divisor }
	if !over(1) {
		return
	}
	for i, message := range history {
		divisor := 2
		if i == len(history)-1 {
			divisor = 1
		}
		for j, result := range message.Results {
			kept := result.Images
			for ; len(kept) > 0 && over(divisor); kept = kept[1:] {
				count, size = count-1, size-len(kept[0].Data)
			}
			message.Results[j].Images = slices.Clone(kept)
		}
	}
}

// A window is the part of a history that the model sees. It moves rarely, in
// large steps, so that the provider's prompt cache stays valid in between.
type window struct {
	// Messages before start are left out, and those before whole are shortened.
	start, whole int
}

// fit returns the end of history within budget tokens. That begins with a
// request, holds the last request whole, and separates no call from its result.
func (w *window) fit(history []llm.Message, budget int) (view []llm.Message, fits bool) {
	forgetImages(history)
	request := len(history) - 1
	for !isRequest(history[request]) {
		request--
	}
	view = w.view(history, request)
	if sizeOf(view) <= budget {
		return view, true
	}
	w.whole = max(request, len(history)-2)
	view = w.view(history, request)
	for size := sizeOf(view); w.start < request && (size > budget*3/4 || !isRequest(view[0])); w.start++ {
		size, view = size-sizeOf(view[:1]), view[1:]
	}
	// Only this turn can be left by now: a request, then pairs of calls and results.
	for sizeOf(view) > budget && len(view) > 3 {
		view = slices.Delete(view, 1, 3)
	}
	// The last step's reasoning and images go only if its text, at its shortest, leaves them no room.
	for _, bare := range []bool{false, true} {
		for limit := maxResultBytes; sizeOf(view) > budget && limit > shortenedBytes/4; limit = limit * 2 / 3 {
			for i := range view[1:] {
				view[1+i] = shorten(history[len(history)-len(view)+1+i], limit)
				if bare {
					view[1+i] = strip(view[1+i])
				}
			}
		}
	}
	return view, sizeOf(view) <= budget
}

func (w *window) view(history []llm.Message, request int) []llm.Message {
	view := slices.Clone(history[w.start:])
	for i := w.start; i < w.whole; i++ {
		if i == request {
			continue
		}
		short := shorten(history[i], shortenedBytes)
		view[i-w.start] = strip(short)
		if i > request {
			view[i-w.start].Native = short.Native // DeepSeek, for one, needs the reasoning of the turn in progress.
		}
	}
	return view
}

// strip removes reasoning and images from a copy that shorten has made.
func strip(message llm.Message) llm.Message {
	message.Native = nil
	for i := range message.Results {
		message.Results[i].Images = nil
	}
	return message
}

// shorten returns a copy of message in which no text is over limit bytes.
func shorten(message llm.Message, limit int) llm.Message {
	altered := len(message.Text) > limit
	message.Text, message.Calls, message.Results = tool.Clip(message.Text, limit),
		slices.Clone(message.Calls), slices.Clone(message.Results)
	for i, result := range message.Results {
		message.Results[i].Text = tool.Clip(result.Text, limit)
	}
	for i, call := range message.Calls {
		var arguments map[string]any
		if len(call.Arguments) <= limit || json.Unmarshal(call.Arguments, &arguments) != nil {
			continue
		}
		for name, value := range arguments {
			if text, ok := value.(string); ok {
				arguments[name] = tool.Clip(text, limit)
			}
		}
		message.Calls[i].Arguments, _ = json.Marshal(arguments) // it was decoded from JSON
		altered = true
	}
	if altered {
		message.Native = nil // it may repeat what was there
	}
	return message
}

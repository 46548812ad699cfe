// Package llm talks to language models. One interface covers Anthropic's
// Messages API, OpenAI's Responses API and the chat completions of everyone else.
//
// Requests go through the official SDKs. Retries and the reading of errors are its own.
package llm

import (
	"context"
	"encoding/base64"
	"encoding/json"
)

// A Model is one model of one provider. Its methods may run at once.
type Model interface {
	// Name is "provider/model".
	Name() string
	// ContextTokens is how much a request and its reply may hold together.
	ContextTokens() int
	// SeesImages reports whether the images in results reach the model.
	SeesImages() bool
	// Generate returns one reply, after bounded retries. A reply that is cut
	// off, empty or refused is a reply: its Stop says so. Errors never hold a key.
	Generate(ctx context.Context, request Request) (Reply, error)
}

// A Request is all that a model sees.
type Request struct {
	System   string
	Messages []Message
	Tools    []Tool
	// Schema, if set, is asked of the reply's text. Only Structured checks it.
	Schema *Schema
	// MaxTokens bounds the reply. Zero means the provider's entry in the table.
	MaxTokens int
	// Stream, if set, gets the reply as it comes, one call at a time.
	Stream func(Delta)
}

// A Delta is a piece of a reply. One of its fields is set.
type Delta struct {
	Text, Reasoning string
	// Retry says that the pieces so far are void, and why the request is sent again.
	Retry string
}

// Role says who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one turn. Its JSON form is stored, so fields are only ever added.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`
	// Calls belong to an assistant's message. The next message holds a result for each.
	Calls   []ToolCall   `json:"calls,omitempty"`
	Results []ToolResult `json:"results,omitempty"`
	// Native is what a provider needs sent back unchanged, such as signed
	// reasoning. Other providers ignore it.
	Native json.RawMessage `json:"native,omitempty"`
}

// A Tool is a function that a model may call.
type Tool struct {
	Name, Description string
	// Input is a JSON Schema.
	Input json.RawMessage
}

// A ToolCall is a model's request to use a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is always a JSON object, so that the call can be sent back.
	Arguments json.RawMessage `json:"arguments"`
	// Broken, unless empty, says why what the model sent is unusable. Such a
	// call must not run, and is answered with this text as a failed result.
	Broken string `json:"broken,omitempty"`
}

// A ToolResult answers a call.
type ToolResult struct {
	CallID string `json:"callId"`
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
	// Images reach a model that can see. They are not stored.
	Images []Image `json:"-"`
}

// An Image is within the providers' limits on size.
type Image struct {
	MIMEType string
	Data     []byte
}

// ImageTokens is roughly what an image costs.
const ImageTokens = 1600

func (i Image) encoded() string { return base64.StdEncoding.EncodeToString(i.Data) }

func (i Image) dataURL() string { return "data:" + i.MIMEType + ";base64," + i.encoded() }

// Stop says why a reply ended.
type Stop string

// The reasons.
const (
	Finished Stop = "finished"
	CutOff   Stop = "cutOff"
	Refused  Stop = "refused"
	// Empty is a reply with neither text nor calls. It must not enter a history.
	Empty Stop = "empty"
)

// A Reply is a model's answer. Its text holds no reasoning, nor think tags.
type Reply struct {
	Message
	Reasoning string
	Stop      Stop
	Usage     Usage
}

// Usage counts what calls cost. InputTokens includes CachedTokens.
type Usage struct {
	Calls        int `json:"calls"`
	InputTokens  int `json:"inputTokens"`
	CachedTokens int `json:"cachedTokens"`
	OutputTokens int `json:"outputTokens"`
}

// Add counts more in.
func (u *Usage) Add(more Usage) {
	u.Calls += more.Calls
	u.InputTokens += more.InputTokens
	u.CachedTokens += more.CachedTokens
	u.OutputTokens += more.OutputTokens
}

// A Schema describes the JSON object that a reply must be.
type Schema struct {
	Name string
	// JSON is a JSON Schema. The order of its properties is the order in which the model writes them.
	JSON json.RawMessage
	// Last shows the schema after the messages instead of before them. Requests
	// that differ only in their ends then share a start, which servers cache.
	Last bool
}

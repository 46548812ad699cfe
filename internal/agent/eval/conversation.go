package eval

import (
	"context"
	_ "embed" // for the schema
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/agent"
	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// operationsSchema is the part of the protocol that every provider can hold a
// reply to: OpenAI's strict mode allows no optional field.
//
//go:embed operations.schema.json
var operationsSchema []byte

// A conversation is a model's side of a scenario. It is never given the grader.
type conversation struct {
	model   llm.Model
	job     string
	toolkit agent.Toolkit
	turns   []turn
	usage   llm.Usage
}

// A turn is one attempt: a message and its events, or else why there was none to run.
type turn struct {
	message   *protocol.Message
	events    []protocol.Event
	rejection string
}

// run takes at least one turn, and goes on until the model has no more operations or attempts.
func (c *conversation) run(
	ctx context.Context, attempts int, run func(protocol.Message) ([]protocol.Event, error),
) error {
	for len(c.turns) < max(attempts, 1) {
		request, err := c.request()
		if err != nil {
			return err
		}
		var message protocol.Message
		usage, err := llm.Structured(ctx, c.model, request, &message)
		c.usage.Add(usage)
		if err == nil {
			err = message.Validate()
		} else if !errors.Is(err, llm.ErrBadReply) {
			return err
		}
		switch {
		case err != nil:
			c.turns = append(c.turns, turn{rejection: err.Error()})
		case len(message.Operations) == 0:
			if len(c.turns) == 0 {
				c.turns = append(c.turns, turn{message: &message})
			}
			return nil
		default:
			events, err := run(message)
			c.turns = append(c.turns, turn{message: &message, events: events})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// request holds the job and as many of the latest turns as fit.
func (c *conversation) request() (llm.Request, error) {
	system, err := prompt("scenario", nil)
	if err != nil {
		return llm.Request{}, err
	}
	toolkit, err := c.toolkit.Prompt(c.model.ContextTokens() / 2)
	if err != nil {
		return llm.Request{}, err
	}
	if toolkit != "" {
		system += "\n\n" + toolkit
	}
	// At three bytes to a token, half of the context is left for the schema and the reply.
	room := max(c.model.ContextTokens()*3/2-len(system)-len(c.job), 1000)
	each := min(room/3, 16<<10)
	var history []llm.Message
	for _, turn := range slices.Backward(c.turns) {
		said, answer, err := turn.messages(each)
		if err != nil {
			return llm.Request{}, err
		}
		room -= len(said) + len(answer)
		if room < 0 && len(history) > 0 {
			break
		}
		history = slices.Insert(history, 0, llm.Message{Role: llm.Assistant, Text: said},
			llm.Message{Role: llm.User, Text: answer})
	}
	return llm.Request{
		System:   system,
		Messages: slices.Insert(history, 0, llm.Message{Role: llm.User, Text: c.job}),
		Schema:   &llm.Schema{Name: "operations", JSON: operationsSchema},
	}, nil
}

// messages returns the model's message and the answer to it, in about limit bytes each.
func (t turn) messages(limit int) (said, answer string, err error) {
	if t.message == nil {
		answer, err = prompt("rejected", t.rejection)
		return "(a reply that could not be used)", answer, err
	}
	var events []string
	for _, event := range t.events {
		events = append(events, summarizeEvent(event, max(limit/2/len(t.events), 100)))
	}
	answer, err = prompt("events", tool.Clip(strings.Join(events, "\n"), 2*limit))
	return tool.Clip(plainJSON(t.message), limit), answer, err
}

// summarizeEvent is an event without what would only cost tokens, and with each text cut to limit.
func summarizeEvent(event protocol.Event, limit int) string {
	var fields map[string]any
	_ = json.Unmarshal([]byte(plainJSON(event)), &fields) // it has just been encoded
	for name, value := range fields {
		if text, ok := value.(string); ok {
			fields[name] = tool.Clip(text, limit)
		}
		if value == "" || value == false && name != "success" {
			delete(fields, name)
		}
	}
	for _, name := range []string{"timestamp", "operationId", "durationMs", "stdoutBase64", "stderrBase64"} {
		delete(fields, name)
	}
	return plainJSON(fields)
}

// plainJSON returns a value as JSON text for a prompt, or else the error as a JSON string.
func plainJSON(value any) string {
	text, err := plainjson.Marshal(value)
	if err != nil {
		return fmt.Sprintf("%q", err)
	}
	return string(text)
}

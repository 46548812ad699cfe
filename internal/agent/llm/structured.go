package llm

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// ErrBadReply is a model's failure, twice over, to give what it was asked for.
var ErrBadReply = errors.New("the model gave no usable reply")

//go:embed prompts/again.txt
var againPrompt string

// Structured decodes into the pointer a reply that fits request.Schema. If the
// first does not, it asks once more and says why. The usage is right on error
// too, and into is then untouched.
func Structured(ctx context.Context, model Model, request Request, into any) (usage Usage, err error) {
	if request.Schema == nil || reflect.ValueOf(into).Kind() != reflect.Pointer {
		return usage, errors.New("llm.Structured needs a schema and a pointer")
	}
	extractor, err := newExtractor(*request.Schema)
	if err != nil {
		return usage, fmt.Errorf("schema %s: %w", request.Schema.Name, err)
	}
	const demand = "exactly one JSON object that fits the schema"
	return askUntilUsable(ctx, model, request, demand, func(reply Reply) error {
		return decodeReply(extractor, reply, into)
	})
}

// askUntilUsable asks at most twice. The second time it gives read's error, and repeats the demand.
func askUntilUsable(
	ctx context.Context, model Model, request Request, demand string, read func(Reply) error,
) (usage Usage, _ error) {
	for again := false; ; again = true {
		reply, err := model.Generate(ctx, request)
		usage.Add(reply.Usage)
		if err != nil {
			return usage, err
		}
		problem := read(reply)
		if problem == nil {
			return usage, nil
		}
		reason := termtext.Line(problem.Error())
		if again {
			return usage, fmt.Errorf("%w: %s", ErrBadReply, reason)
		}
		if request.Stream != nil {
			request.Stream(Delta{Retry: "the reply could not be used: " + reason})
		}
		request.Messages = slices.Clone(request.Messages)
		// A long reply is left out, so that a small context has room for the next.
		if reply.Stop == Finished && reply.Text != "" && len(reply.Text) < model.ContextTokens()/2 {
			request.Messages = append(request.Messages, Message{Role: Assistant, Text: reply.Text})
		}
		request.Messages = withUserText(request.Messages, fmt.Sprintf(againPrompt, reason, demand))
	}
}

// withUserText keeps the turns alternating, as some models' templates demand.
func withUserText(messages []Message, text string) []Message {
	if last := len(messages) - 1; last >= 0 && messages[last].Role == User {
		messages[last].Text += "\n\n" + text
		return messages
	}
	return append(messages, Message{Role: User, Text: text})
}

func checkFinished(reply Reply) error {
	switch {
	case reply.Stop == CutOff:
		return errors.New("it was cut off at the length limit, so it must be shorter")
	case reply.Stop == Refused:
		return errors.New("it was a refusal")
	case reply.Stop == Empty:
		return errors.New("it was empty")
	case len(reply.Calls) > 0:
		return errors.New("it called a tool")
	}
	return nil
}

func decodeReply(e extractor, reply Reply, into any) error {
	if err := checkFinished(reply); err != nil {
		return err
	}
	object, err := e.extract(reply.Text)
	if err != nil {
		return err
	}
	// A trial first, since a decoding that fails leaves a part of itself behind.
	if err := json.Unmarshal(object, reflect.New(reflect.TypeOf(into).Elem()).Interface()); err != nil {
		return fmt.Errorf("its JSON has a value of the wrong kind (%s)", shorten(err.Error()))
	}
	return json.Unmarshal(object, into)
}

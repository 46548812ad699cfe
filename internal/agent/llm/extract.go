package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// An extractor finds the one object that a reply means. It would rather fail
// than guess, since what it returns gets run.
type extractor struct{ resolved *jsonschema.Resolved }

func newExtractor(schema Schema) (extractor, error) {
	var parsed jsonschema.Schema
	if err := json.Unmarshal(schema.JSON, &parsed); err != nil {
		return extractor{}, err
	}
	resolved, err := parsed.Resolve(nil)
	return extractor{resolved}, err
}

// A candidate is something in a reply that starts like a JSON object.
type candidate struct {
	text string
	// object is nil if problem is not.
	object  map[string]any
	problem error
	// alone is set if it has lines of its own, and last if nothing follows it.
	alone, last bool
}

// extract is a pure function of the reply's text. Its errors are worded for the model.
func (e extractor) extract(text string) (json.RawMessage, error) {
	sections, err := splitSections(text)
	if err != nil {
		return nil, err
	}
	var candidates []candidate
	for i, s := range sections {
		if !s.fenced || s.language == "" || s.language == "json" {
			candidates = append(candidates, e.findObjects(s.text, i == len(sections)-1)...)
		}
	}
	var answer *candidate
	for i, c := range candidates {
		switch {
		case c.problem != nil:
		case answer != nil && !reflect.DeepEqual(answer.object, c.object):
			return nil, errors.New("it holds more than one answer")
		default:
			answer = &candidates[i]
		}
	}
	if len(candidates) == 0 {
		return nil, errors.New("it holds no JSON object")
	}
	switch final := &candidates[len(candidates)-1]; {
	case final != answer: // What came before a failed answer was a draft.
		return nil, final.problem
	case !answer.last && !answer.alone:
		return nil, errors.New("it is not clear whether the JSON object is the answer or an example")
	}
	return json.RawMessage(answer.text), nil
}

// findObjects does not look inside an object, whole or broken, for another.
func (e extractor) findObjects(text string, lastSection bool) (found []candidate) {
	for at := 0; ; {
		brace := strings.IndexByte(text[at:], '{')
		if brace < 0 {
			return found
		}
		start := at + brace
		at = start + 1
		before := strings.TrimRight(text[:start], " \t")
		startsLine := before == "" || strings.HasSuffix(before, "\n")
		inside := strings.TrimLeft(text[at:], " \t\r\n")
		if !strings.HasPrefix(inside, `"`) && !strings.HasPrefix(inside, "'") && !startsLine {
			continue // A brace in a sentence.
		}
		var c candidate
		decoder := json.NewDecoder(strings.NewReader(text[start:]))
		if err := decoder.Decode(&c.object); err != nil {
			at = len(text)
			if errors.As(err, new(*json.SyntaxError)) {
				at = start + brokenLength(text[start:])
			}
			found = append(found, candidate{
				text: text[start:at], problem: fmt.Errorf("its JSON is not valid (%w)", err),
			})
			continue
		}
		at = start + int(decoder.InputOffset())
		after := strings.TrimLeft(text[at:], " \t\r")
		rest := strings.TrimSpace(after)
		c.text, c.last = text[start:at], lastSection && strings.Trim(rest, "`") == ""
		c.alone = startsLine && (rest == "" || after[0] == '\n' && !strings.ContainsAny(rest[:1], ",]}"))
		c.problem = e.check(c.object)
		if c.problem != nil {
			c.object = nil
		}
		found = append(found, c)
	}
}

// brokenLength is how far an object that is not valid JSON reaches, by its braces.
func brokenLength(text string) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

func (e extractor) check(object map[string]any) error {
	if err := e.resolved.Validate(object); err != nil {
		return fmt.Errorf("its JSON does not fit the schema (%s)", shorten(err.Error()))
	}
	return nil
}

package capability

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/protocol"
)

// A checker validates arguments against a tool's schema. A nil one accepts any object.
type checker struct {
	tree     any
	resolved *jsonschema.Resolved
}

// newChecker leaves out the parts of a schema that cannot be checked, or else all of it.
func newChecker(text json.RawMessage) *checker {
	var root map[string]any
	if json.Unmarshal(text, &root) != nil {
		return nil
	}
	dialect, _ := root["$schema"].(string)
	prune(root, root)
	if strings.Contains(dialect, "draft-0") {
		root["$schema"] = "http://json-schema.org/draft-07/schema#"
	}
	var schema jsonschema.Schema
	if pruned, err := json.Marshal(root); err != nil || json.Unmarshal(pruned, &schema) != nil {
		return nil
	}
	resolved, err := schema.Resolve(nil) // with no loader, so nothing is fetched
	if err != nil {
		return nil
	}
	return &checker{root, resolved}
}

// check returns the arguments with their numbers exact. A key that was given twice has one value.
func (c *checker) check(text json.RawMessage) (map[string]any, error) {
	exact := map[string]any{}
	if len(text) == 0 || string(text) == "null" {
		text = json.RawMessage("{}")
	}
	if plainjson.Unmarshal(text, &exact) != nil {
		return nil, protocol.Invalid("arguments", "must be an object")
	}
	if depthOf(exact) > protocol.MaxDepth {
		return nil, protocol.Invalid("arguments", "are nested deeper than the limit of %d", protocol.MaxDepth)
	}
	if c == nil {
		return exact, nil
	}
	var value any // the validator takes a json.Number for a string
	if json.Unmarshal(text, &value) != nil {
		return nil, protocol.Invalid("arguments", "hold a number that is out of range")
	}
	estimate := costEstimate{root: c.tree}
	err := estimate.visit(c.tree, value, 0)
	switch {
	case errors.Is(err, errCircular):
		return exact, nil
	case err != nil:
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"the arguments are too intricate to check against the tool's schema; send less at a time")
	}
	if err := c.resolved.Validate(value); err != nil {
		return nil, explainMismatch(err.Error())
	}
	return exact, nil
}

func depthOf(value any) (depth int) {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			depth = max(depth, depthOf(member))
		}
	case []any:
		for _, item := range value {
			depth = max(depth, depthOf(item))
		}
	default:
		return 0
	}
	return depth + 1
}

// explainMismatch turns the validator's chain of schema pointers into the path of the argument at fault.
func explainMismatch(problem string) error {
	place := "arguments"
	for strings.HasPrefix(problem, "validating ") {
		var pointer string
		pointer, problem, _ = strings.Cut(problem, ": ")
		steps := strings.Split(pointer, "/")
		if last := len(steps) - 1; last > 0 && steps[last-1] == "properties" {
			place += "." + unescapeStep(steps[last])
		} else if steps[last] == "items" {
			place += "[]"
		}
	}
	// It quotes the value first, and says what is wrong last.
	if runes := []rune(problem); len(runes) > 1000 {
		problem = string(runes[:200]) + "…" + string(runes[len(runes)-800:])
	}
	return protocol.Invalid(strings.TrimPrefix(place, "arguments."), "%s", problem)
}

package capability

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// prune removes from a schema what the validator would refuse it for, and every
// reference but a pointer into root.
func prune(node, root any) {
	list, _ := node.([]any)
	for _, item := range list {
		prune(item, root)
	}
	schema, _ := node.(map[string]any)
	for keyword, value := range schema {
		text, _ := value.(string)
		switch keyword {
		case "$schema", "$id", "$dynamicRef", "$vocabulary":
			delete(schema, keyword)
		case "$ref":
			if follow(root, text) == nil {
				delete(schema, keyword)
			}
		case "pattern":
			if _, err := regexp.Compile(text); err != nil { // such as one that looks ahead
				delete(schema, keyword)
			}
		case "required", "exclusiveMinimum", "exclusiveMaximum":
			if _, old := value.(bool); old { // as drafts 3 and 4 had them
				delete(schema, keyword)
			}
		case "const", "enum", "default", "examples": // data
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			prune(valuesOf(value), root)
		default:
			prune(value, root)
		}
	}
}

// valuesOf returns the items of a list, or the values of an object.
func valuesOf(node any) []any {
	if members, ok := node.(map[string]any); ok {
		return slices.Collect(maps.Values(members))
	}
	items, _ := node.([]any)
	return items
}

// follow returns what a reference such as #/$defs/lead points to, or nil.
func follow(node any, reference string) any {
	steps := strings.Split(reference, "/")
	if steps[0] != "#" || strings.Contains(reference, "%") {
		return nil
	}
	for _, step := range steps[1:] {
		if members, ok := node.(map[string]any); ok {
			node = members[unescapeStep(step)]
		} else if index, err := strconv.Atoi(step); err == nil {
			node = itemAt(node, index)
		} else {
			return nil
		}
	}
	return node
}

func itemAt(list any, index int) any {
	if items, _ := list.([]any); index >= 0 && index < len(items) {
		return items[index]
	}
	return nil
}

func unescapeStep(step string) string {
	return strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
}

const (
	maxSteps = 2_000_000
	// maxHops bounds the schemas that lead to one another at one value.
	maxHops = 64
)

var (
	errCircular = errors.New("the schema refers to itself without end")
	errCostly   = errors.New("validation would take too long")
)

// An estimate counts, from above, the steps of a validation. That cannot be
// interrupted, and its time can be exponential in the schema or in the value.
type estimate struct {
	root  any
	steps int
}

func (e *estimate) visit(node, value any, hops int) (err error) {
	schema, ok := node.(map[string]any)
	if !ok {
		return nil
	}
	members, _ := value.(map[string]any)
	items, _ := value.([]any)
	if e.steps += 1 + len(members) + len(items); e.steps > maxSteps {
		return errCostly
	}
	if hops > maxHops {
		return errCircular
	}
	apply := func(value any, hops int, schemas ...any) {
		for i := 0; i < len(schemas) && err == nil; i++ {
			err = e.visit(schemas[i], value, hops)
		}
	}
	for keyword, operand := range schema {
		switch keyword {
		case "$ref":
			reference, _ := operand.(string)
			apply(value, hops+1, follow(e.root, reference))
		case "not", "if", "then", "else":
			apply(value, hops+1, operand)
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			apply(value, hops+1, valuesOf(operand)...)
		}
	}
	named, _ := schema["properties"].(map[string]any)
	patterned := valuesOf(schema["patternProperties"])
	for name, member := range members {
		apply(name, 0, schema["propertyNames"])
		apply(member, 0, named[name], schema["additionalProperties"], schema["unevaluatedProperties"])
		apply(member, 0, patterned...)
	}
	for i, item := range items {
		apply(item, 0, schema["items"], itemAt(schema["items"], i), itemAt(schema["prefixItems"], i),
			schema["additionalItems"], schema["unevaluatedItems"], schema["contains"])
	}
	return err
}

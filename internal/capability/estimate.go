package capability

import "errors"

const (
	maxSteps = 2_000_000
	// maxHops bounds a chain of subschemas ($ref, allOf and the like) that all apply to one value.
	maxHops = 64
)

var (
	errCircular = errors.New("the schema refers to itself without end")
	errCostly   = errors.New("validation would take too long")
)

// A costEstimate is an upper bound on the steps of a validation. It is computed first, since validation
// cannot be interrupted, and its time can be exponential in the schema or in the value.
type costEstimate struct {
	root  any
	steps int
}

func (e *costEstimate) visit(node, value any, hops int) (err error) {
	schema, ok := node.(map[string]any)
	if !ok {
		return nil
	}
	members, _ := value.(map[string]any)
	items, _ := value.([]any)
	e.steps += 1 + len(members) + len(items)
	if e.steps > maxSteps {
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
			apply(value, hops+1, resolveRef(e.root, reference))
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

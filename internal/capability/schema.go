package capability

import (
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
			if resolveRef(root, text) == nil {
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

// resolveRef returns what a reference such as #/$defs/lead points to, or nil.
func resolveRef(node any, reference string) any {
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

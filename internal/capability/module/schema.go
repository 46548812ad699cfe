package module

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Past these bounds, a part of a schema has an open type. The host still checks arguments against all of it.
const (
	maxDepth       = 12
	maxShapes      = 1000
	maxFields      = 200
	maxLiterals    = 100
	maxLiteralSize = 200
)

type kind int

const (
	kindAny kind = iota
	kindNull
	kindBoolean
	kindInteger
	kindNumber
	kindString
	kindLiterals
	kindArray
	kindObject
	kindUnion
)

// A shape is as much of a JSON Schema as both languages' types can say.
type shape struct {
	kind kind
	// literals holds strings, int64s and bools.
	literals []any
	fields   []field
	// rest is the shape of an array's items, or of an object's other members if it has any.
	rest    *shape
	members []*shape
}

type field struct {
	name, description string
	required          bool
	shape             *shape
}

var anything = &shape{kind: kindAny}

func (s *shape) requiresField() bool {
	return slices.ContainsFunc(s.fields, func(f field) bool { return f.required })
}

// An object is a JSON object that knows the order of its keys, which is the order of a function's parameters.
type object struct {
	keys   []string
	values map[string]any
}

// decode reads one value of valid JSON.
func decode(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('{'):
		o := object{values: map[string]any{}}
		for decoder.More() {
			key, _ := decode(decoder).(string)
			if _, repeated := o.values[key]; !repeated {
				o.keys = append(o.keys, key)
			}
			o.values[key] = decode(decoder)
		}
		token = o
	case json.Delim('['):
		list := []any{}
		for decoder.More() {
			list = append(list, decode(decoder))
		}
		token = list
	default:
		return token
	}
	_, _ = decoder.Token()
	return token
}

func readSchema(schema json.RawMessage) *shape {
	if !json.Valid(schema) {
		return anything
	}
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	r := schemaReader{root: decode(decoder), budget: maxShapes, entered: []string{"#"}}
	return r.read(r.root, 0)
}

type schemaReader struct {
	root   any
	budget int
	// entered holds the references that are being read: to meet one again is a cycle.
	entered []string
}

func (r *schemaReader) read(value any, depth int) *shape {
	schema, ok := value.(object)
	r.budget--
	if !ok || r.budget < 0 || depth > maxDepth {
		return anything
	}
	keywords := schema.values
	if reference, ok := keywords["$ref"].(string); ok {
		if keywords["properties"] != nil {
			return anything
		}
		return r.follow(reference, depth)
	}
	values, _ := keywords["enum"].([]any)
	if value, ok := keywords["const"]; ok {
		values = []any{value}
	}
	if s := enumeration(values); s != nil {
		return s
	}
	if keywords["properties"] == nil {
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			if options, _ := keywords[keyword].([]any); len(options) == 1 || len(options) > 1 && keyword != "allOf" {
				if s := union(options, func(option any) *shape { return r.read(option, depth+1) }); s != anything {
					return s
				}
			}
		}
	}
	types, several := keywords["type"].([]any)
	switch {
	case several:
	case keywords["type"] == nil && keywords["properties"] != nil:
		types = []any{"object"}
	default:
		types = []any{keywords["type"]}
	}
	return union(types, func(name any) *shape { return r.ofType(name, keywords, depth) })
}

func (r *schemaReader) ofType(name any, keywords map[string]any, depth int) *shape {
	typeName, _ := name.(string)
	switch typeName {
	case "null":
		return &shape{kind: kindNull}
	case "boolean":
		return &shape{kind: kindBoolean}
	case "integer":
		return &shape{kind: kindInteger}
	case "number":
		return &shape{kind: kindNumber}
	case "string":
		return &shape{kind: kindString}
	case "array":
		if keywords["prefixItems"] != nil {
			return &shape{kind: kindArray, rest: anything}
		}
		return &shape{kind: kindArray, rest: r.read(keywords["items"], depth+1)}
	case "object":
		return r.object(keywords, depth)
	}
	return anything
}

// object takes listed properties to be all, unless the schema hints at more, so that a misspelled one is a type error.
func (r *schemaReader) object(keywords map[string]any, depth int) *shape {
	s := &shape{kind: kindObject}
	properties, listed := keywords["properties"].(object)
	required, _ := keywords["required"].([]any)
	if len(properties.keys) > maxFields || len(required) > maxFields || len(properties.keys) > r.budget {
		s.rest = anything
		return s
	}
	for _, name := range properties.keys {
		property, _ := properties.values[name].(object)
		description, _ := property.values["description"].(string)
		s.fields = append(s.fields, field{
			name: name, description: printable(description, maxFieldDescription),
			required: slices.Contains(required, any(name)), shape: r.read(properties.values[name], depth+1),
		})
	}
	hinted := slices.ContainsFunc([]string{"patternProperties", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"},
		func(keyword string) bool { return keywords[keyword] != nil })
	for _, name := range required {
		name, _ := name.(string)
		hinted = hinted || properties.values[name] == nil
	}
	others := keywords["additionalProperties"]
	switch {
	case hinted:
		s.rest = anything
	case others == false, others == nil && listed:
	case len(s.fields) > 0:
		s.rest = anything
	default:
		s.rest = r.read(others, depth+1)
	}
	return s
}

// follow reads what a reference points to within the schema. Nothing is fetched.
func (r *schemaReader) follow(reference string, depth int) *shape {
	pointer, local := strings.CutPrefix(reference, "#/")
	pointer, err := url.PathUnescape(pointer)
	if !local || err != nil || slices.Contains(r.entered, reference) {
		return anything
	}
	target := r.root
	for step := range strings.SplitSeq(pointer, "/") {
		switch parent := target.(type) {
		case object:
			target = parent.values[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			index, err := strconv.Atoi(step)
			if err != nil || index < 0 || index >= len(parent) {
				return anything
			}
			target = parent[index]
		default:
			return anything
		}
	}
	r.entered = append(r.entered, reference)
	defer func() { r.entered = r.entered[:len(r.entered)-1] }()
	return r.read(target, depth+1)
}

// enumeration returns nil unless both languages have a literal type for each of values.
func enumeration(values []any) *shape {
	if len(values) == 0 || len(values) > maxLiterals {
		return nil
	}
	s, nullable := &shape{kind: kindLiterals}, false
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			nullable = true
		case bool:
			s.literals = append(s.literals, value)
		case string:
			if len(value) > maxLiteralSize {
				return nil
			}
			s.literals = append(s.literals, value)
		case json.Number:
			whole, err := value.Int64()
			if err != nil {
				return nil
			}
			s.literals = append(s.literals, whole)
		default:
			return nil
		}
	}
	switch {
	case s.literals == nil:
		return &shape{kind: kindNull}
	case nullable:
		return &shape{kind: kindUnion, members: []*shape{s, {kind: kindNull}}}
	}
	return s
}

func union(options []any, read func(any) *shape) *shape {
	if len(options) == 0 || len(options) > maxLiterals {
		return anything
	}
	var members []*shape
	for _, option := range options {
		member := read(option)
		switch member.kind {
		case kindAny:
			return anything
		case kindUnion:
			members = append(members, member.members...)
		default:
			members = append(members, member)
		}
	}
	if len(members) == 1 {
		return members[0]
	}
	return &shape{kind: kindUnion, members: members}
}

// alternatives writes a union, each distinct member once.
func (s *shape) alternatives(write func(*shape) string) string {
	var written []string
	for _, member := range s.members {
		if text := write(member); !slices.Contains(written, text) {
			written = append(written, text)
		}
	}
	return strings.Join(written, " | ")
}

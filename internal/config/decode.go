package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// An entry is one "key: value" of a file.
type entry struct {
	key  string
	line int
	node *yaml.Node
}

// A field is a key that a mapping may have. place names the entry in errors.
type field struct {
	key  string
	read func(f *file, e entry, place string) error
}

// fieldsOf lists a struct's fields by their json tags, so that a file and the API spell them alike.
func fieldsOf(target reflect.Value) (fields []field) {
	for _, member := range reflect.VisibleFields(target.Type()) {
		if key, _, _ := strings.Cut(member.Tag.Get("json"), ","); key != "" {
			fields = append(fields, field{key, func(f *file, e entry, place string) error {
				return f.decode(e, target.FieldByIndex(member.Index), place)
			}})
		}
	}
	return fields
}

func (f *file) entriesOf(mapping *yaml.Node, place string) (entries []entry, err error) {
	if isNull(mapping) {
		return nil, nil
	}
	if mapping.Kind != yaml.MappingNode {
		return nil, f.errorf(mapping.Line, `want lines of "key: value"%s, with a space after the colon`, under(place))
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		entries = append(entries, entry{strings.TrimSpace(pair[0].Value), pair[0].Line, followAlias(pair[1])})
	}
	return entries, nil
}

func (f *file) readFields(entries []entry, fields []field, place string) error {
	seen := map[string]bool{}
	for _, e := range entries {
		nearest := slices.MinFunc(fields, func(a, b field) int {
			return distance(e.key, a.key) - distance(e.key, b.key)
		})
		if distance(e.key, nearest.key) > 0 {
			return f.errorf(e.line, "unknown key %q%s; did you mean %q?", e.key, under(place), nearest.key)
		}
		if seen[nearest.key] {
			return f.errorf(e.line, "%s is given twice%s; keep one", e.key, under(place))
		}
		seen[nearest.key] = true
		if err := nearest.read(f, e, strings.TrimPrefix(place+"."+nearest.key, ".")); err != nil {
			return err
		}
	}
	return nil
}

// decode stores an entry's value in target. A null leaves target as it is.
func (f *file) decode(e entry, target reflect.Value, place string) error {
	f.lines[place] = e.line
	kind := target.Kind()
	switch {
	case !strings.HasPrefix(e.node.ShortTag(), "!!"):
		return f.errorf(e.line, "%s: put a value that begins with ! in quotes", place)
	case target.Type() == reflect.TypeFor[json.RawMessage]():
		return f.decodeJSON(e, target, place)
	case kind == reflect.Slice:
		return f.decodeList(e, target, place)
	case isNull(e.node):
		return nil
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return f.decode(e, target.Elem(), place)
	case kind == reflect.Map:
		return f.decodeMap(e, target, place)
	case kind == reflect.Struct && len(fieldsOf(target)) > 0:
		entries, err := f.entriesOf(e.node, place)
		if err != nil {
			return err
		}
		return f.readFields(entries, fieldsOf(target), place)
	case e.node.Kind != yaml.ScalarNode:
		return f.errorf(e.line, "%s takes a single value; put it in quotes if it holds a colon or a bracket", place)
	case target.Type() == reflect.TypeFor[Text]():
		target.SetString(e.node.Value)
		return nil
	case kind == reflect.Interface:
		return e.node.Decode(target.Addr().Interface())
	}
	parsed, err := parseScalar(strings.TrimSpace(e.node.Value), place, target.Interface())
	if err != nil {
		return f.errorf(e.line, "%s is %q: %v", place, e.node.Value, err)
	}
	target.Set(reflect.ValueOf(parsed))
	return nil
}

// decodeJSON takes a value of any form.
func (f *file) decodeJSON(e entry, target reflect.Value, place string) error {
	keepDatesAsText(e.node)
	var value any
	if err := e.node.Decode(&value); err != nil {
		return f.errorf(e.line, "%s: %v", place, err)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return f.errorf(e.line,
			"%s must be what JSON can hold: put each key that is no word in quotes, and use finite numbers", place)
	}
	target.SetBytes(text)
	return nil
}

func keepDatesAsText(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.ShortTag() == "!!timestamp" {
		node.Tag = "!!str"
	}
	for _, child := range node.Content {
		keepDatesAsText(child)
	}
}

func (f *file) decodeList(e entry, target reflect.Value, place string) error {
	switch {
	case isNull(e.node) && e.node.Value == "":
		// As when its last item is commented out. To take that for absent would lift an allow list.
		return f.errorf(e.line, "%s has no value; write [] for none, or remove the key for the default", place)
	case isNull(e.node):
		return nil
	case e.node.Kind != yaml.SequenceNode:
		return f.errorf(e.line, `%s takes a list: write [a, b], or one "- item" on each line`, place)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(e.node.Content), len(e.node.Content)))
	for i, item := range e.node.Content {
		err := f.decodeMember(entry{line: item.Line, node: followAlias(item)},
			target.Index(i), fmt.Sprintf("%s[%d]", place, i))
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) decodeMap(e entry, target reflect.Value, place string) error {
	entries, err := f.entriesOf(e.node, place)
	if err != nil {
		return err
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, member := range entries {
		key, value := reflect.ValueOf(member.key), reflect.New(target.Type().Elem()).Elem()
		if target.MapIndex(key).IsValid() {
			return f.errorf(member.line, "%s is given twice%s; keep one", member.key, under(place))
		}
		if err := f.decodeMember(member, value, place+"."+member.key); err != nil {
			return err
		}
		target.SetMapIndex(key, value)
	}
	return nil
}

// decodeMember is decode for a member of a list or a map, which has no default to keep.
func (f *file) decodeMember(e entry, target reflect.Value, place string) error {
	if isNull(e.node) {
		return f.errorf(e.line, "%s has no value; give one, or remove it", place)
	}
	return f.decode(e, target, place)
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func under(place string) string {
	if place == "" {
		return ""
	}
	return " under " + place
}

// distance from maxSpaces is zero for each of maxSpaces, max-spaces and MAX_SPACES.
func distance(given, known string) int {
	given = strings.NewReplacer("-", "", "_", "").Replace(given)
	return levenshtein.ComputeDistance(strings.ToLower(given), strings.ToLower(known))
}
